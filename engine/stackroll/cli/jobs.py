"""Makes jobs from a command's options."""

import os
from typing import Any

from stackroll.errors import Refused
from stackroll.gathering import gather
from stackroll.service.decoding import parse_job, with_trace
from stackroll.settings import Settings
from stackroll_workers.property_types import parse_seconds


def job(action: str, **fields: Any) -> Any:
    given = {"action": action} | {name: value for name, value in fields.items() if value is not None}
    return parse_job(with_trace(given, os.environ.get("TRACEPARENT")))


def template_job(action: str, stack: str, options: dict[str, Any], **fields: Any) -> Any:
    """`options` has those of `source_options`. Any other is a field of the job."""
    others = dict(options)
    limits = Settings.from_environment().limits
    source = gather(others.pop("template"), others.pop("environments"), others.pop("parameters"), limits)
    return job(action, stack=stack, **dict(source), **others, **fields)


def seconds(text: str | None) -> float | None:
    try:
        return None if text is None else float(parse_seconds(text))
    except ValueError as error:
        raise Refused(f"{text!r} is not a time: {error}") from None
