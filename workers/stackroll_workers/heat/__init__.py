"""Heat's own types that need no cloud. Its groups are in `stackroll.template.groups`."""

from stackroll_workers.heat.configs import CloudConfig, SoftwareComponent, SoftwareConfig, StructuredConfig
from stackroll_workers.heat.delay import Delay
from stackroll_workers.heat.inline_stack import InlineStack
from stackroll_workers.heat.multipart import MultipartMime
from stackroll_workers.heat.random_string import RandomString
from stackroll_workers.heat.scaling_policy import ScalingPolicy
from stackroll_workers.heat.simulated import SimulatedResource
from stackroll_workers.heat.values import NoneResource, ValueResource

TYPES = (
    CloudConfig,
    Delay,
    InlineStack,
    MultipartMime,
    NoneResource,
    RandomString,
    ScalingPolicy,
    SimulatedResource,
    SoftwareComponent,
    SoftwareConfig,
    StructuredConfig,
    ValueResource,
)
