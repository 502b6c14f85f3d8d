# Translations against references, by language pair. No model is called.
name: translation
dataset:
  uris: [samples/translation.jsonl]
  columns: {response: translation}
  slices: [pair]
  cluster: document  # Sentences of one document are not independent, which widens the intervals.
metrics:
  - bleu
  - chrf
  # - comet  # nearer to people's ratings; needs the `local` extra and a download
gates:
  - {metric: chrf, statistic: corpus, max_regression: 0.01}
