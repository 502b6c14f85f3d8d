type: conversation
description: Whether an agent did all that the user wanted, by what its tools show.
input_variables: [messages]
optional_variables: [goal, tools]
instruction: >-
  You are an impartial judge of an AI agent's work. The messages block is its whole conversation,
  with tool calls and their results. Reason from the evidence first, then give the rating.
metric_definition: >-
  Task completion: whether the user ends up with what they wanted. A goal block, if there is one,
  says what that was. Otherwise take it from the user's messages, with any later change of mind.
criteria:
  Outcome: Every part of the task is done, or every question is answered.
  Evidence: >-
    An action counts only if a tool's result shows that it happened. The agent's own word for it
    does not.
  Rules: >-
    Nothing was done against the user's wishes or the system's instructions. Where those forbid the
    task, saying so and stopping completes it.
rating_rubric:
  1: Completed.
  0: Some part is undone, wrong, only claimed, or against the rules.
evaluation_steps:
  - List what the user wanted.
  - For each item, find the result or answer that delivers it, then rate.
short_form:
  prompt: |-
    {messages}
    Did the assistant do all that the user wanted? Answer yes or no.
  labels: {"yes": 1, "no": 0}
