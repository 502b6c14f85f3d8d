"""The job, the batch, scores and failures."""
