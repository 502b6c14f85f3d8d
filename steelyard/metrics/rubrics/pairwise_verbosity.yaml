type: pairwise
description: Which of two responses is nearer the right length.
based_on: verbosity
rating_rubric:
  A: Response A is nearer the amount that the prompt calls for.
  SAME: They are about equally near the right amount.
  B: Response B is nearer the amount that the prompt calls for.
evaluation_steps:
  - Say how much the prompt calls for, and note what each response lacks and what could be cut.
  - Choose the one that needs less adding and cutting, whether it is the longer or the shorter.
short_form:
  prompt: |-
    Request: {prompt}

    Response A: {baseline_model_response}

    Response B: {response}

    Which response is complete and concise? Answer A or B.
