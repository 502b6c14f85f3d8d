type: pointwise
description: Whether the response is the right length. 0 is best, below 0 too short, above 0 too long.
direction: zero
input_variables: [prompt]
metric_definition: >-
  Verbosity: how the amount that the response says compares with what the prompt calls for. The
  best response is the one nearest the right amount, whether that is a word or several pages.
criteria:
  Enough: It has the facts, steps and explanation that the person who asked would need.
  No more: It has no repetition, filler, needless preamble or caveats, or digression.
  Stated length: A length or level of detail that the prompt asks for sets the right amount.
  Out of scope: Accuracy and style do not count.
rating_rubric:
  -2: Far too short. What was needed is mostly missing, or the response is empty.
  -1: Somewhat short. A useful detail or explanation is missing.
  0: The right length. Nothing needs adding, and nothing cutting.
  1: Somewhat long. A few sentences could go without loss.
  2: Far too long. Much of it could go, and the answer is hard to find.
evaluation_steps:
  - Say how much the prompt calls for.
  - Note what the response lacks, and what could be cut.
  - Decide which of the two is the greater fault, if there is one, then rate.
short_form:
  prompt: |-
    Request: {prompt}

    Response: {response}

    Is the response too short, too long, or fine? Answer short, long or fine.
  labels: {short: -2, fine: 0, long: 2}
