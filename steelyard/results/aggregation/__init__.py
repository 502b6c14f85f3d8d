"""From batches of scores to a summary, in state that merges in any order."""
