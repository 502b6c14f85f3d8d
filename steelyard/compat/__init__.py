"""Vertex's and Azure's vocabulary, translated to one job and back."""
