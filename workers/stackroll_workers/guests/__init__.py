"""The types whose work is done by a server's own agent, or that wait for a signal from outside."""

from stackroll_workers.guests.deployed_server import DeployedServer
from stackroll_workers.guests.deployments import SoftwareDeployment, StructuredDeployment
from stackroll_workers.guests.polled import Polled
from stackroll_workers.guests.wait_conditions import (
    UpdateWaitConditionHandle,
    WaitCondition,
    WaitConditionHandle,
)

TYPES = (
    DeployedServer,
    Polled,
    SoftwareDeployment,
    StructuredDeployment,
    UpdateWaitConditionHandle,
    WaitCondition,
    WaitConditionHandle,
)
