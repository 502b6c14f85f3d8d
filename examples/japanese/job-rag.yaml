# Whether retrieval or generation is at fault, by a local judge that reads Japanese.
name: rag-ja
dataset:
  uris: [rag.jsonl]
  columns: {prompt: 質問, response: 回答, context: 検索結果, reference: 正解}
metrics:
  - {type: retrieval_recall, k: 2}
  - context_recall
  - faithfulness
judge: local:MoritzLaurer/mDeBERTa-v3-base-xnli-multilingual-nli-2mil7
