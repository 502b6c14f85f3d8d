# job.yaml without its judge: it needs no model, no key and no network.
name: support-bot-computed
dataset:
  uris: [data/part-*.jsonl]
  columns: {prompt: question, response: answer}
  slices: [topic]
metrics:
  - exact_match
  - f1
  - rouge_l_sum
  - bleu
