"""Mergeable accumulators and intervals."""
