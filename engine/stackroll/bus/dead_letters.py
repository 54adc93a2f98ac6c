"""Reads the messages that no consumer could decode."""

from collections.abc import AsyncIterator
from datetime import datetime
from typing import Any, NamedTuple

import aio_pika
from aio_pika.exceptions import AMQPError

from stackroll.bus import topology
from stackroll.errors import Unavailable


class DeadLetter(NamedTuple):
    queue: str
    time: datetime | None
    body: bytes


async def dead_letters(url: str, limit: int, *, remove: bool) -> AsyncIterator[DeadLetter]:
    """The oldest first. Unless they are removed, closing the connection puts them back."""
    try:
        async with await aio_pika.connect(url, timeout=10) as connection:
            channel = await connection.channel()
            queue = await channel.declare_queue(
                topology.DEAD.name, durable=True, arguments=topology.DEAD.arguments
            )
            for _ in range(limit):
                if (message := await queue.get(fail=False)) is None:
                    return
                deaths: Any = message.headers.get("x-death") or [{}]
                yield DeadLetter(str(deaths[0].get("queue", "")), deaths[0].get("time"), message.body)
                if remove:
                    await message.ack()
    except (AMQPError, OSError) as error:
        raise Unavailable(f"cannot reach the broker: {type(error).__name__}") from error
