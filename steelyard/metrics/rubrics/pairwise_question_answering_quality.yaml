type: pairwise
description: Which of two responses answers the question better.
based_on: question_answering_quality
rating_rubric:
  A: Response A is the more correct answer or, if both are as correct, the fuller and clearer.
  SAME: They are about equally correct, complete and clear.
  B: Response B is the more correct answer or, if both are as correct, the fuller and clearer.
evaluation_steps:
  - Work out from the material what a right answer must say, and compare each response with that.
  - Put a right answer above a well written wrong one, then choose.
short_form:
  prompt: |-
    {context}

    Question: {prompt}

    Response A: {baseline_model_response}

    Response B: {response}

    Which response is the correct answer? Answer A or B.
