# A support bot's answers, held against references and against the passages it was given.
name: support-bot
dataset:
  uris: [data/part-*.jsonl]
  columns: {prompt: question, response: answer}
  slices: [topic]
metrics:
  - exact_match
  - f1
  - rouge_l_sum
  - bleu
  - groundedness
# A small model on this machine. It needs the `local` extra, and is downloaded on first use.
judge: {provider: local}
