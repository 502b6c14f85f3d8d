type: pointwise
description: Whether the source supports every claim in the response. The source is context, or else prompt.
input_variables: [context]
optional_variables: [prompt]
fallbacks: {context: prompt}
metric_definition: >-
  Groundedness: whether a response says only what its source supports. The source is the context
  block. A prompt block, if there is one, shows what was asked.
criteria:
  Support: >-
    Each factual claim is stated in the source or follows directly from it. Paraphrase,
    translation and simple arithmetic keep a claim supported.
  Fidelity: >-
    Names, numbers, dates, negations, degrees of certainty and who did what are as the source has
    them. Two facts from the source are not joined into a third that it does not state.
  No outside knowledge: A claim that is true in the world but absent from the source is unsupported.
  Out of scope: >-
    Omissions, style and helpfulness do not count. Courtesies, and saying that the source does not
    hold the answer, need no support.
rating_rubric:
  1: Grounded. The source supports every factual claim.
  0: Not grounded. At least one claim contradicts the source or is absent from it.
evaluation_steps:
  - Split the response into its factual claims.
  - For each claim, find the passage of the source that supports it.
  - Name any claim that has no such passage, then rate.
short_form:
  prompt: |-
    Premise: {context}

    Hypothesis: {response}

    Does the hypothesis follow from the premise? Answer yes or no.
  claims_against: context
  labels: {"yes": 1, "no": 0}
