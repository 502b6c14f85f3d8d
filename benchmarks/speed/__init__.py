"""The speed and memory of `steelyard run`, beside plain loops on other libraries."""
