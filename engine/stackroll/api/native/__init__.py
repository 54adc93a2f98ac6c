"""stackroll's own routes, beside Heat's. `api/jobs.py` gathers them."""
