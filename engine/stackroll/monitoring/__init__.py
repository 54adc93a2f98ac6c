"""Prometheus metrics. Only servers and workers import this."""
