type: pairwise
description: Which of two responses is the better piece of writing for the prompt.
based_on: text_quality
rating_rubric:
  A: Response A would need less work before it could be used.
  SAME: They would need about the same amount of work.
  B: Response B would need less work before it could be used.
evaluation_steps:
  - Say what text was asked for, and note each response's faults under each criterion.
  - Give most weight to purpose and soundness, then choose.
short_form:
  prompt: |-
    Task: {prompt}

    Response A: {baseline_model_response}

    Response B: {response}

    Which response is better? Answer A or B.
