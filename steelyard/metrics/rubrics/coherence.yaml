type: pointwise
description: Whether the response's ideas follow from one another and form a whole.
input_variables: [prompt]
metric_definition: >-
  Coherence: whether a reader can follow the response from its start to its end as one line of
  thought about what the prompt asked.
criteria:
  Order: Each point comes where the reader needs it, and conclusions follow from what precedes them.
  Connection: >-
    It is clear how each sentence bears on its neighbours, and what each pronoun or omitted subject
    refers to.
  Unity: The response keeps to its subject, and does not contradict itself or go round in circles.
  Out of scope: >-
    Factual accuracy and small slips of grammar do not count. A short answer that makes sense as a
    reply is fully coherent.
rating_rubric:
  5: One clear line of thought throughout. Nothing is out of place.
  4: Easy to follow, with one or two abrupt turns or stray remarks.
  3: The main line can be followed, but the reader must supply links or reorder points.
  2: Related statements with little connection, or a contradiction that obscures the main point.
  1: No line of thought can be made out, or the response is empty.
evaluation_steps:
  - Say in one sentence what the response's main line is.
  - Note each jump, contradiction, repetition or unclear reference.
  - Weigh how much these hinder a reader, then rate.
short_form:
  prompt: |-
    Text: {response}

    Does this text make sense, with ideas that follow logically? Answer yes or no.
  labels: {"yes": 5, "no": 1}
