"""A stored run: its record, its summary and its rows."""
