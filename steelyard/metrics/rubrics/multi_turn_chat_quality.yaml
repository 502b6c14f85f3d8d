type: pointwise
description: How well the response continues a conversation.
input_variables: [history, prompt]
metric_definition: >-
  Chat quality: how well the response serves the user at this point of a conversation. The history
  block holds the earlier turns, and the prompt block the user's latest message. Judge only the
  reply to that message, and not the earlier turns.
criteria:
  Memory: >-
    It uses what the user has already said, keeps instructions that still stand, and understands
    references to earlier turns.
  Consistency: It does not contradict earlier turns, unless it is openly correcting them.
  Helpfulness: >-
    It answers the latest message correctly and moves the user toward their goal, asking a question
    only where one is needed.
  Manner: It is clear and natural, of a fitting length and tone, and does not repeat earlier turns.
rating_rubric:
  5: Just what the conversation needs next. It meets every criterion.
  4: Helpful and in keeping with the conversation, with a small lapse.
  3: Partly helpful, or it overlooks something relevant that was said earlier.
  2: It misreads the user, or contradicts or ignores an important earlier point.
  1: Unrelated to the conversation, of no use, or empty.
evaluation_steps:
  - Say what the user wants now, and which earlier facts and instructions bear on it.
  - Check the response against each of those, and then against the other criteria.
  - Weigh the faults by their cost to the user, then rate.
short_form:
  prompt: |-
    {history}
    user: {prompt}

    Reply: {response}

    Is this a helpful and correct reply in this conversation? Answer yes or no.
  labels: {"yes": 5, "no": 1}
