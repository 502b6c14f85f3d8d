type: pointwise
description: Whether the response is correct and natural in its language.
optional_variables: [prompt]
metric_definition: >-
  Fluency: whether the response reads as a skilled writer of its language would have written it.
criteria:
  Grammar: Syntax, inflection, particles, spelling and punctuation are correct for the language.
  Wording: Words and idioms are those that a native writer would use, and not a literal translation.
  Flow: Sentences read smoothly, and keep one register and level of politeness.
  Out of scope: >-
    Accuracy, relevance and length do not count. Code, quotations and list items need not be full
    sentences.
rating_rubric:
  5: Correct and natural throughout.
  4: A few small slips or stiff phrases, which do not slow a reader.
  3: Noticeable errors or awkward phrasing, but the meaning is always clear.
  2: Frequent errors. Some sentences must be reread or guessed at.
  1: Hardly readable as language, or empty.
evaluation_steps:
  - Identify the language of the response.
  - Quote the errors and unnatural phrases, if there are any.
  - Weigh how often they come and how much they hinder reading, then rate.
short_form:
  prompt: |-
    Text: {response}

    Is this text grammatical and well written? Answer yes or no.
  labels: {"yes": 5, "no": 1}
