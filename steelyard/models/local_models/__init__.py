"""Models that run in the worker itself, with transformers."""
