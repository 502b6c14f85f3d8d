"""The one scorer, which generates, computes and judges; and a worker's lifetime."""
