type: pairwise
description: Which of two responses follows the prompt's instructions better.
based_on: instruction_following
rating_rubric:
  A: Response A keeps more of the instructions that matter.
  SAME: They keep and miss instructions of about equal weight.
  B: Response B keeps more of the instructions that matter.
evaluation_steps:
  - List the task and each constraint in the prompt, and mark each as kept or missed by A and by B.
  - Put doing the task that was asked above tone and polish, then choose.
short_form:
  prompt: |-
    Instruction: {prompt}

    Response A: {baseline_model_response}

    Response B: {response}

    Which response follows the instruction better? Answer A or B.
