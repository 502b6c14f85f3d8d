type: pairwise
description: Which of two responses is the more coherent.
based_on: coherence
rating_rubric:
  A: Response A is easier to follow as one line of thought.
  SAME: They are about equally easy, or equally hard, to follow.
  B: Response B is easier to follow as one line of thought.
evaluation_steps:
  - For each response, note the jumps, contradictions, repetitions and unclear references.
  - Say whose faults hinder a reader more, then choose.
short_form:
  prompt: |-
    Response A: {baseline_model_response}

    Response B: {response}

    Which response makes more sense? Answer A or B.
