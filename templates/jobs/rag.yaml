# Answers from retrieved passages: are they supported, to the point, and right?
name: rag
dataset:
  uris: [samples/rag.jsonl]
  columns: {prompt: question, context: passages, response: answer}
metrics:
  - groundedness
  - relevance
  - similarity
  - f1
# Any provider will do: add --judge PROVIDER:MODEL to try another.
judge:
  provider: vertex  # needs the `gcp` extra and Google's default credentials
  rpm: 600          # your quota, for the whole job
gates:
  - {metric: groundedness, min: 0.9}
  - {metric: relevance, min: 4}
