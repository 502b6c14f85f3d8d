# Summaries, held against a reference summary and against the text that they sum up.
name: summaries
dataset:
  uris: [samples/summaries.jsonl]
  columns: {prompt: article, context: article, response: summary}
metrics:
  - rouge_1
  - rouge_l_sum
  - summarization_quality
  - groundedness
# Any provider will do: add --judge PROVIDER:MODEL to try another.
judge:
  provider: vertex  # needs the `gcp` extra and Google's default credentials
  rpm: 600          # your quota, for the whole job
gates:
  - {metric: groundedness, min: 0.9}
  # Against the latest run of this name that passed.
  - {metric: summarization_quality, max_regression: 0.2}
