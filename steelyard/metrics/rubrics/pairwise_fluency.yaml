type: pairwise
description: Which of two responses is the more fluent.
based_on: fluency
rating_rubric:
  A: Response A is the more correct and natural in its language.
  SAME: They are about equally correct and natural.
  B: Response B is the more correct and natural in its language.
evaluation_steps:
  - For each response, quote the errors and unnatural phrases.
  - Compare how dense and how serious these are, not how many a longer text has. Then choose.
short_form:
  prompt: |-
    Response A: {baseline_model_response}

    Response B: {response}

    Which response is more grammatical? Answer A or B.
