type: pointwise
description: Whether the response is a faithful, complete and concise summary. The text is in prompt or context.
input_variables: [prompt]
optional_variables: [context]
metric_definition: >-
  Summarization quality: how well the response can stand in for the original text. The original is
  the context block if there is one, and otherwise it is within the prompt block.
criteria:
  Faithfulness: Each statement is supported by the original, with names, numbers and causes intact.
  Coverage: The original's main points are there, and minor ones do not crowd them out.
  Brevity: It is clearly shorter than the original, and does not repeat itself.
  Instructions: Any length, format, language or focus that the prompt asks for is kept.
  Readability: It reads well, and makes sense to someone who has not seen the original.
rating_rubric:
  5: Faithful, with every main point. It is concise and readable, and keeps the instructions.
  4: Faithful, with the main points, but a little wordy or awkward, or short of a lesser point.
  3: Mostly faithful, but it omits a main point, breaks an instruction or gets a detail wrong.
  2: It misleads on an important point, or omits most of what matters.
  1: Largely invented or unrelated, no summary at all, or empty.
evaluation_steps:
  - List the original's main points, and any instructions in the prompt.
  - Check each statement of the summary against the original.
  - Note what is missing or needless. Give most weight to faithfulness, then rate.
short_form:
  prompt: |-
    {context}

    {prompt}

    Summary: {response}

    Is this an accurate summary of the text above? Answer yes or no.
  labels: {"yes": 5, "no": 1}
