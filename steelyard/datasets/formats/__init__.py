"""The input formats. Each module has `inspect`, run while planning, and `read`, run on workers."""
