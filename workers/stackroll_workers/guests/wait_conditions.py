"""Heat's wait conditions. A handle collects signals, and a condition waits until it has enough."""

import json
import shlex
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from stackroll_workers.guests.errands import Addressed
from stackroll_workers.property_types import Integer, String
from stackroll_workers.resource_type import Computed, ForcesReplacement, P, PropertyModel, ResourceType

SignalTransport = Literal["CFN_SIGNAL", "TEMP_URL_SIGNAL", "HEAT_SIGNAL", "NO_SIGNAL", "ZAQAR_SIGNAL"]
"""Heat's ways for a guest to answer. Here all but NO_SIGNAL mean a signed URL."""
MAX_WAIT_SECONDS = 12 * 3600


class Handle(Addressed, Computed[P]):
    purpose = "signal"
    fields: ClassVar[tuple[str, str, str, str]] = ("id", "status", "reason", "data")
    """What a signal calls them."""

    @classmethod
    def compute(cls, want: P) -> dict[str, Any]:
        return {}

    @classmethod
    def read(cls, signal: Mapping[str, Any], number: int) -> tuple[str, dict[str, Any]]:
        """The id of the handle's nth signal, and its status, reason and data. Raises ValueError."""
        if strange := sorted(signal.keys() - set(cls.fields)):
            raise ValueError(f"a signal can have {', '.join(cls.fields)}, and not {strange[0]!r:.80}")
        defaults = (number, "SUCCESS", f"Signal {number} received", None)
        name, status, reason, data = map(signal.get, cls.fields, defaults)
        if status not in ("SUCCESS", "FAILURE"):
            raise ValueError(f"a signal's {cls.fields[1]} must be SUCCESS or FAILURE")
        return str(name), {"status": status, "reason": reason, "data": data}


class HandleProperties(PropertyModel):
    signal_transport: Annotated[Literal[SignalTransport, "TOKEN_SIGNAL"], ForcesReplacement] = "TOKEN_SIGNAL"
    """Each of them gives the same signed URL."""


class WaitConditionHandle(Handle[HandleProperties]):
    """Collects the signals that a WaitCondition waits for."""

    name = "OS::Heat::WaitConditionHandle"
    Properties = HandleProperties
    attributes = {
        "curl_cli": "A command that sends a signal. `--data-binary` with a JSON object may follow it.",
        "endpoint": "The signed URL to which signals are posted.",
        "token": "For templates that send an `X-Auth-Token`. The URL is enough without it.",
        "signal": "JSON text with the URL as `alarm_url`.",
    }

    @classmethod
    def attributes_at(cls, url: str) -> dict[str, Any]:
        headers = "-H 'Content-Type: application/json' -H 'Accept: application/json'"
        return {
            "curl_cli": f"curl -i -X POST {headers} {shlex.quote(url)}",
            "endpoint": url,
            "token": url.rpartition(".")[2],
            "signal": json.dumps({"alarm_url": url}),
        }


class UpdateWaitConditionHandle(Handle[PropertyModel]):
    """A handle that every update replaces, so that its condition waits anew. `get_resource` gives its URL."""

    name = "OS::Heat::UpdateWaitConditionHandle"
    Properties = PropertyModel
    attributes = {"endpoint": "The signed URL, which takes `UniqueId`, `Status`, `Reason` and `Data`."}
    reference_attribute = "endpoint"
    made_anew = True
    fields = ("UniqueId", "Status", "Reason", "Data")

    @classmethod
    def attributes_at(cls, url: str) -> dict[str, Any]:
        return {"endpoint": url}


class WaitConditionProperties(PropertyModel):
    handle: Annotated[String, ForcesReplacement]
    """A handle of this stack, by `get_resource`."""
    timeout: Annotated[float, ForcesReplacement] = Field(ge=1, le=MAX_WAIT_SECONDS)
    """Seconds to wait."""
    count: Integer = Field(default=1, ge=1)
    """How many signals of success it takes, each with an id of its own."""


class WaitCondition(ResourceType[WaitConditionProperties]):
    """Holds up what depends on it until its handle has had enough signals. One of failure fails it."""

    name = "OS::Heat::WaitCondition"
    Properties = WaitConditionProperties
    attributes = {"data": "JSON text with the `data` of each signal, by its id."}
    awaits_signals = True
