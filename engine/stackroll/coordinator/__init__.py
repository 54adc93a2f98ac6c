"""The loop around the pure core: gather facts, step, commit, and only then send."""
