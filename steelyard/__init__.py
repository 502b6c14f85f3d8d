"""Evaluate generative-AI output at any scale, on Apache Beam."""
