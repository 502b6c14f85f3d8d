type: pointwise
description: Whether the response answers the question correctly, fully and clearly.
input_variables: [prompt]
optional_variables: [context]
metric_definition: >-
  Question answering quality: how well the response answers the question in the prompt. Source
  material may come in a context block or within the prompt.
criteria:
  Correctness: >-
    The answer agrees with the source material or, where there is none, with established knowledge.
    If the material does not hold the answer, saying so is correct.
  Completeness: Every part of the question is answered, with the detail that the asker needs.
  Instructions: Any format, length or language that the prompt asks for is kept.
  Clarity: The answer is easy to find in the response, and easy to understand.
rating_rubric:
  5: Correct, complete and clear, and it keeps the instructions.
  4: Correct, with a small gap or a small lapse of clarity or format.
  3: The main answer is right, but a part is missing or a lesser claim is wrong or unsupported.
  2: The main answer is wrong or missing, though something in the response is of use.
  1: Wholly wrong, no answer to this question, or empty.
evaluation_steps:
  - Work out from the material what a right answer must say.
  - Compare the response with that, part by part.
  - Give most weight to correctness, then rate.
short_form:
  prompt: |-
    {context}

    Question: {prompt}

    Answer: {response}

    Is this a correct answer to the question? Answer yes or no.
  labels: {"yes": 5, "no": 1}
