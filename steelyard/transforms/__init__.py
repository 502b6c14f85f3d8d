"""The Beam steps."""
