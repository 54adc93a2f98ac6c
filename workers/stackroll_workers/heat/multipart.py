"""Several configs as one MIME message, which is how cloud-init takes more than one."""

from __future__ import annotations

import hashlib
import posixpath
import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from stackroll_workers.guests.boot import mime_part
from stackroll_workers.heat.configs import Config
from stackroll_workers.property_types import String
from stackroll_workers.resource_type import PropertyModel

if TYPE_CHECKING:
    from email.message import Message

_MAX_CONTAINERS = 100
_CONTAINER = re.compile(r"content-type:\s*(?:multipart|message)/", re.IGNORECASE)
_HeaderText = Annotated[String, Field(pattern=r"^[^\x00-\x1f\x7f\x85\u2028\u2029]*$")]


class Part(PropertyModel):
    config: String
    """The content, or the id of a config of this stack."""
    filename: _HeaderText | None = None
    type: Literal["text", "multipart"] = "text"
    """The parts of a `multipart` are taken in one by one."""
    subtype: _HeaderText | None = None
    """Such as `x-shellscript`. By default the file's name without its ending, or else `plain`."""

    @model_validator(mode="after")
    def _nests_within_reason(self) -> Self:
        """Python's parser recurses for each level."""
        if self.type == "multipart" and len(_CONTAINER.findall(self.config)) > _MAX_CONTAINERS:
            raise ValueError(f"a multipart can hold at most {_MAX_CONTAINERS} other multiparts and messages")
        return self


class MultipartProperties(PropertyModel):
    parts: list[Part] = []
    """In the order that the message has them."""
    group: String = "Heat::Ungrouped"
    """The tool that is to run it."""


class MultipartMime(Config[MultipartProperties]):
    """Joins scripts and configs into one MIME message, for a server's user data."""

    name = "OS::Heat::MultipartMime"
    Properties = MultipartProperties

    @classmethod
    def inline(cls, properties: dict[str, Any], content_of: Callable[[Any], Any]) -> dict[str, Any]:
        if type(parts := properties.get("parts")) is not list:
            return properties
        return properties | {
            "parts": [
                part | {"config": content_of(part["config"])}
                if type(part) is dict and "config" in part
                else part
                for part in parts
            ]
        }

    @classmethod
    def compute(cls, want: MultipartProperties) -> dict[str, Any]:
        from email.mime.multipart import MIMEMultipart

        # No part can hold its own digest, and the same parts always give the same message.
        digest = hashlib.sha256(want.model_dump_json().encode()).hexdigest()
        messages = [message for part in want.parts for message in _messages(part)]
        return {"config": MIMEMultipart(boundary=f"====={digest[:30]}==", _subparts=messages).as_string()}


def _messages(part: Part) -> Iterator[Message]:
    from email import message_from_string

    if part.type == "multipart":
        whole = message_from_string(part.config)
        yield from (inner for inner in whole.walk() if inner is not whole and not inner.is_multipart())
        return
    subtype = part.subtype or posixpath.splitext(part.filename or "plain")[0]
    yield mime_part(part.config, subtype, part.filename)
