"""Plan a job, build its graph, choose the runner, launch and follow it."""
