"""A whole cluster in one thread, on a virtual clock. `python -m tests.simulation SEED` replays a seed."""
