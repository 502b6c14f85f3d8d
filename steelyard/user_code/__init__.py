"""Loads the functions that users give as metrics or models, and sends them to workers."""
