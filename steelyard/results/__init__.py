"""A finished run: summarize, load, gate, compare, calibrate, report."""
