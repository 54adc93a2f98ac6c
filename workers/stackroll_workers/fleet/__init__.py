"""Types for the machines of the inventory."""

from stackroll_workers.fleet.server import Server

TYPES = (Server,)
