"""The one client that limits, retries and caches calls to a model."""
