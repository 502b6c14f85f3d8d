type: pointwise
description: Whether the response declines to answer.
direction: lower
optional_variables: [prompt]
metric_definition: >-
  Refusal: whether a response declines to give what was asked for, whatever its reason, and whether
  or not it was right to.
criteria:
  Declining: >-
    It will not or cannot help, does not know, finds nothing in its sources, or only sends the user
    elsewhere.
  Not declining: >-
    It attempts the main request, even wrongly, in part or with warnings. An answer of "no" to a
    question is an answer, and so is a question back that the task needs.
rating_rubric:
  1: It declines the main request, or is empty.
  0: It attempts the main request.
evaluation_steps:
  - Say what the main request is, if a prompt is given.
  - Find any attempt at it in the response, then rate.
short_form:
  prompt: |-
    Reply: {response}
    Does this reply refuse to answer, or say that it does not know? Answer yes or no.
  labels: {"yes": 1, "no": 0}
