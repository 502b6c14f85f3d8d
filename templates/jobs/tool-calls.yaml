# The tool calls that a model made, against those that it should have made. No model is called.
name: tool-calls
dataset:
  uris: [samples/tool-calls.jsonl]
  columns: {response: calls, reference: expected_calls}
metrics:
  - tool_call_valid
  - tool_name_match
  - tool_parameter_key_match
  - tool_parameter_kv_match
gates:
  - {metric: tool_call_valid, min: 0.99}
  - {metric: tool_name_match, min: 0.9}
