type: pointwise
description: Whether the response addresses what was asked, and all of it.
input_variables: [prompt]
optional_variables: [context]
metric_definition: >-
  Relevance: how directly and fully the response addresses the prompt. A context block, if there is
  one, shows what information the response could draw on.
criteria:
  Aim: It answers the question that was asked, and not a neighbouring one.
  Coverage: It addresses each part of the question, with the key points that the context offers.
  Focus: It brings in nothing that has no bearing on the question.
  Out of scope: Style does not count, and nor does checking facts against the world.
rating_rubric:
  5: It addresses the whole question directly, and nothing else.
  4: It addresses the question, with a small omission or a little that is beside the point.
  3: It addresses only part of the question, or buries the answer in other matter.
  2: It is on the subject, but does not answer the question.
  1: It is unrelated to the question, or empty.
evaluation_steps:
  - List what the prompt asks for.
  - Match each part of the response to one of those, or to none.
  - Weigh what is unanswered and what is beside the point, then rate.
short_form:
  prompt: |-
    Question: {prompt}

    Response: {response}

    Does the response answer the question? Answer yes or no.
  labels: {"yes": 5, "no": 1}
