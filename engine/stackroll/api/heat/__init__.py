"""The Heat v1 API."""
