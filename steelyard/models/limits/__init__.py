"""When a call may be sent: rate limits, quota leases, the budget and the model's health."""
