"""Every exchange and queue on the broker. It uses only what RabbitMQ 3.10 knows.

A queue cannot be declared again with other arguments, so new arguments need a new name.
"""

from typing import Any, NamedTuple

from stackroll_schemas.amqp import DEAD_LETTERS, JOBS_EXCHANGE

JOBS_QUEUE = "stackroll.inbox"
INTERNAL_PREFIXES = (
    JOBS_QUEUE,
    DEAD_LETTERS,
    *(f"stackroll.{n}." for n in ("tasks", "reports", "workers", "hooks")),
)

_TO_DEAD_LETTERS = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": DEAD_LETTERS}
# Attempts are counted in the store. The default limit, 20 from RabbitMQ 4.0, counts lost connections too.
_QUORUM = {"x-queue-type": "quorum", "x-delivery-limit": 1_000_000}


class QueueSpec(NamedTuple):
    name: str
    arguments: dict[str, Any]
    exchange: str | None = None
    """A fanout exchange that feeds it."""


DEAD = QueueSpec(DEAD_LETTERS, _QUORUM | {"x-max-length-bytes": 1 << 30})
JOBS = QueueSpec(JOBS_QUEUE, _QUORUM | _TO_DEAD_LETTERS, JOBS_EXCHANGE)


def tasks(resource_type: str, queue_type: str) -> QueueSpec:
    return _internal(f"stackroll.tasks.{resource_type}", queue_type)


def reports(seat: int, queue_type: str) -> QueueSpec:
    return _internal(f"stackroll.reports.{seat}", queue_type)


def directives(worker: str) -> QueueSpec:
    """Not exclusive, so that a worker which reconnects finds it unlocked. It goes when the worker has."""
    return QueueSpec(f"stackroll.workers.{worker}", {"x-queue-type": "classic", "x-expires": 60_000})


def hook(name: str) -> QueueSpec:
    """Declared only if the hook has not: its owner may choose other arguments."""
    return QueueSpec(name, {})


def _internal(name: str, queue_type: str) -> QueueSpec:
    if queue_type == "quorum":
        return QueueSpec(f"{name}.quorum", _QUORUM | _TO_DEAD_LETTERS)
    return QueueSpec(name, {"x-queue-type": "classic"} | _TO_DEAD_LETTERS)
