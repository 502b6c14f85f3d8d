type: pointwise
description: How far the context supports the response, from 1 to 5.
based_on: groundedness
fallbacks: {}
rating_rubric:
  5: The source supports every factual claim.
  4: The main claims are supported. One minor detail is absent from the source.
  3: The main claim is supported, but several details are absent from the source or one contradicts it.
  2: A main claim is absent from the source or contradicts it, though some of the rest is supported.
  1: The source supports little or nothing of what the response claims.
evaluation_steps:
  - Split the response into its factual claims, and say which are the main ones.
  - Mark each claim as supported, absent from the source, or contradicted by it.
  - Weigh the unsupported claims by how much they would mislead, then rate.
short_form:
  prompt: |-
    Premise: {context}

    Hypothesis: {response}

    Does the hypothesis follow from the premise? Answer yes or no.
  claims_against: context
  labels: {"yes": 5, "no": 1}
