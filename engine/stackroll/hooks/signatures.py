"""Opens a message, if stackroll signed it."""

import hmac
import os
import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Annotated

from pydantic import Field, TypeAdapter, ValidationError
from standardwebhooks import Webhook

from stackroll.errors import Refused
from stackroll_schemas.gates import BatchClosed, GateRequest

SECRET_VARIABLE = "STACKROLL_HOOK_SECRET"
_HOW_TO_GET_ONE = "`stackroll hook secret` prints it"
_MESSAGES: TypeAdapter[GateRequest | BatchClosed] = TypeAdapter(
    Annotated[GateRequest | BatchClosed, Field(discriminator="type")]
)


def check_secret(secret: str) -> str:
    """Standard Webhooks has secrets of 24 bytes or more."""
    if not secret:
        raise Refused(f"a hook needs its project's secret in {SECRET_VARIABLE}; {_HOW_TO_GET_ONE}")
    if not re.fullmatch(r"whsec_([A-Za-z0-9+/]{4}){8,}([A-Za-z0-9+/]{2,3}={0,2})?", secret.strip()):
        raise Refused(f"the hook's secret is not whsec_ and 24 or more bytes in base64; {_HOW_TO_GET_ONE}")
    return secret.strip()


class Verifier:
    def __init__(self, secret: str | None = None) -> None:
        self._signer = Webhook(check_secret(secret or os.environ.get(SECRET_VARIABLE, "")))

    def open(
        self, body: bytes, headers: Mapping[str, object], max_age: timedelta | None
    ) -> GateRequest | BatchClosed:
        """The library's own `verify` has a fixed age of five minutes, and a queue keeps messages for days."""
        try:
            signed_at = datetime.fromtimestamp(int(str(headers["webhook-timestamp"])), UTC)
            expected = self._signer.sign(str(headers["webhook-id"]), signed_at, body.decode()).encode()
            given = str(headers["webhook-signature"]).encode().split()
        except (KeyError, ValueError, OverflowError, OSError):
            raise Refused("the message is not signed", "unauthorized") from None
        if not any(hmac.compare_digest(expected, signature) for signature in given):
            raise Refused("the signature was not made with this hook's secret", "unauthorized")
        if max_age and abs(datetime.now(UTC) - signed_at) > max_age:
            raise Refused("the signature is too old, or one of the two clocks is wrong", "unauthorized")
        try:
            return _MESSAGES.validate_json(body)
        except ValidationError:
            raise Refused("the message is neither a gate request nor a batch.closed") from None
