"""The services that serve models. `registry.py` has one entry for each."""
