# Two systems' answers to the same prompts. The judge sees each pair in both orders.
name: a-against-b
dataset:
  uris: [samples/a-against-b.jsonl]
  columns: {baseline_model_response: current, response: proposed}
metrics:
  - pairwise_question_answering_quality
# Any provider will do: add --judge PROVIDER:MODEL to try another.
judge:
  provider: vertex  # needs the `gcp` extra and Google's default credentials
  rpm: 600          # your quota, for the whole job
gates:
  # A win counts 1 and a tie 0.5, so this asks that the proposed system be no worse.
  - {metric: pairwise_question_answering_quality, min: 0.5}
