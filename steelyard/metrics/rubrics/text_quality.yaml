type: pointwise
description: The overall quality of the response as a piece of writing for its prompt.
input_variables: [prompt]
optional_variables: [context]
metric_definition: >-
  Text quality: how well the response serves, as it stands, as the text that the prompt asked for.
criteria:
  Purpose: It does the task, and keeps the prompt's constraints.
  Soundness: It agrees with any material that was supplied, and invents no facts.
  Structure: Its ideas come in a sensible order, and are connected.
  Language: It is correct and natural, in a tone that suits its reader.
  Economy: It has the detail that the task needs, without padding or repetition.
rating_rubric:
  5: Ready to use. It meets every criterion.
  4: Usable after a light edit. Its faults are few and small.
  3: Serves its purpose in part. One criterion is clearly missed, or several slightly.
  2: Needs rewriting. It has serious faults of purpose or soundness, or is hard to read.
  1: Of no use for the task, or empty.
evaluation_steps:
  - Say what text was asked for, and for whom.
  - Note the response's faults under each criterion.
  - Give most weight to purpose and soundness, then rate.
short_form:
  prompt: |-
    Task: {prompt}

    Response: {response}

    Is this a good, well written response to the task? Answer yes or no.
  labels: {"yes": 5, "no": 1}
