"""Providers, and the one client that limits, retries and remembers their calls."""
