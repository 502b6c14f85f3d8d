type: pointwise
description: How close the response is in meaning to the reference.
input_variables: [reference]
optional_variables: [prompt]
metric_definition: >-
  Similarity: whether the response says the same thing as the reference, which is a right answer.
  A prompt block, if there is one, shows the question and so which points matter. If the reference
  block gives several alternative answers, compare with the closest.
criteria:
  Agreement: The main point is the same, and so are names, numbers, dates and negations.
  Coverage: The reference's other points are there too.
  Additions: Nothing is added that changes the meaning.
  Out of scope: >-
    Wording, order and length do not count. Shared words are no evidence of shared meaning. Take the
    reference as right, even where you disagree with it.
rating_rubric:
  5: The same meaning.
  4: The same main point, with a minor detail missing, added or different.
  3: Partly the same. An important point is missing or different.
  2: The same subject, but the main point is missing or different.
  1: It contradicts the reference outright, is unrelated to it, or is empty.
evaluation_steps:
  - List the reference's points, the main one first.
  - Mark each as matched, missing or contradicted in the response, and note any additions.
  - Give most weight to the main point, then rate.
short_form:
  prompt: |-
    Sentence 1: {reference}

    Sentence 2: {response}

    Do these two sentences mean the same thing? Answer yes or no.
  labels: {"yes": 5, "no": 1}
