"""Heat's own types that need no cloud."""

from stackroll_workers.heat.random_string import RandomString
from stackroll_workers.heat.simulated import SimulatedResource
from stackroll_workers.heat.values import NoneResource, ValueResource

TYPES = (NoneResource, RandomString, SimulatedResource, ValueResource)
