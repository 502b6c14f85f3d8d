"""Simple checks of a response."""
