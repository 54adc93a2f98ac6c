"""The Heat v1 API."""

from stackroll.api.heat import changes, documents, events, lookup, previews, resources, stacks, validation

# Lookup comes last, since it takes whatever else is under /stacks.
ROUTERS = [
    part.router for part in (stacks, changes, previews, documents, resources, events, validation, lookup)
]
