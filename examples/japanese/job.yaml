# Japanese needs no setting: the default tokenizer splits it by character.
name: support-bot-ja
dataset:
  uris: [data/part-*.jsonl]
  columns: {prompt: 質問, response: 回答, reference: 正解}
  slices: [分類]
metrics:
  - exact_match
  - f1
  - rouge_1
  - rouge_l
  - bleu
  - chrf
