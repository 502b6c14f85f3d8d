"""Metrics of tool calls and of an agent's trajectory."""
