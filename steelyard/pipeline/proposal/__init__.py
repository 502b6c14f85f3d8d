"""A first job for a dataset: `sample` finds its fields, `scenarios` its metrics, and
`job_file` writes them down."""
