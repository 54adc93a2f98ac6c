"""stackroll: an event-driven stack engine. Producers import `Client`, and hook services `stackroll.hooks`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stackroll.client import Client, JobFailed
    from stackroll.errors import Refused, Unavailable

__all__ = ["Client", "JobFailed", "Refused", "Unavailable"]

_HOMES = {"Client": "client", "JobFailed": "client", "Refused": "errors", "Unavailable": "errors"}


def __getattr__(name: str) -> Any:
    """On first use, since every command imports this package."""
    if name not in _HOMES:
        raise AttributeError(f"module 'stackroll' has no attribute {name!r}")
    return getattr(import_module(f"stackroll.{_HOMES[name]}"), name)
