"""The Heat v1 API."""

from stackroll.api.heat import (
    changes,
    documents,
    events,
    installation,
    lookup,
    previews,
    resource_types,
    resources,
    software,
    stacks,
    validation,
)

_OF_STACKS = (stacks, changes, previews, documents, resources, events)
_OF_THE_REST = (validation, resource_types, installation, software)
# Lookup comes last, since it takes whatever else is under /stacks.
ROUTERS = [part.router for part in (*_OF_STACKS, *_OF_THE_REST, lookup)]
