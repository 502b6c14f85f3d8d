type: pairwise
description: Which of two responses continues a conversation better.
based_on: multi_turn_chat_quality
rating_rubric:
  A: Response A serves the user better at this point of the conversation.
  SAME: They serve the user about equally well.
  B: Response B serves the user better at this point of the conversation.
evaluation_steps:
  - Say what the user wants now, and which earlier facts and instructions bear on it.
  - Check each response against those, weigh its faults by their cost to the user, then choose.
short_form:
  prompt: |-
    {history}
    user: {prompt}

    Response A: {baseline_model_response}

    Response B: {response}

    Which response is the better reply in this conversation? Answer A or B.
