type: pairwise
description: Which of two responses is the better summary.
based_on: summarization_quality
rating_rubric:
  A: Response A stands in better for the original.
  SAME: They are about equally faithful, complete and concise.
  B: Response B stands in better for the original.
evaluation_steps:
  - List the original's main points, and check each summary for errors, omissions and padding.
  - Give most weight to faithfulness, and next to coverage. Then choose.
short_form:
  prompt: |-
    {context}

    {prompt}

    Response A: {baseline_model_response}

    Response B: {response}

    Which response is the more accurate summary? Answer A or B.
