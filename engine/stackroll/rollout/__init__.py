"""Rollout policies, and the batches that they make of a pool. Pure: no I/O."""
