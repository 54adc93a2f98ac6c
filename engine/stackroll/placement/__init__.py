"""Placement: which host each new server goes on, solved for a whole stack at once. Pure: no I/O."""
