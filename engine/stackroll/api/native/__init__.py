"""stackroll's own routes, beside Heat's."""

from stackroll.api.native import events, inventory, jobs, views, watching

ROUTERS = [part.router for part in (jobs, views, watching, events, inventory)]
