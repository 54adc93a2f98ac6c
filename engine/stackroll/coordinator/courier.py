"""Carries one message to a hook, once, by whichever way its gate names."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from stackroll.bus.bus import Bus, Oversized
from stackroll.coordinator import hook_http
from stackroll.coordinator.hook_command import run_command
from stackroll.coordinator.hook_http import Undelivered
from stackroll.rollout.policy import GatePolicy
from stackroll.settings import Settings
from stackroll_schemas.amqp import hook_queue
from stackroll_schemas.gates import BatchClosed, GateRequest, Verdict
from stackroll_schemas.values import redact
from stackroll_workers.link import BusError

if TYPE_CHECKING:
    import httpx


class Courier:
    def __init__(self, bus: Bus, settings: Settings) -> None:
        self._bus, self._settings = bus, settings
        self._client: httpx.AsyncClient | None = None

    async def deliver(
        self,
        message: GateRequest | BatchClosed,
        policy: GatePolicy,
        sign_with: Sequence[str],
        mask: Callable[[str], str] = str,
        traceparent: str | None = None,
    ) -> Verdict | None:
        """Gives the verdict if one comes at once, or raises Undelivered.

        What this server allows is checked here too, since another may have accepted the job.
        """
        body = message.model_dump_json().encode()
        tokens = [message.data.token] if isinstance(message, GateRequest) else []

        def masked(text: str) -> str:
            return mask(redact(text, tokens))  # The token first, since a short secret may occur inside it.

        if policy.run:
            if not self._settings.allow_local:
                raise Undelivered("this server does not have --allow-local", "final")
            return await run_command(policy.run, body, message.type, masked, traceparent)
        headers = hook_http.signed_headers(message.id, body, sign_with)
        headers |= {"traceparent": traceparent} if traceparent else {}
        if policy.url:
            if not hook_http.may_call(policy.url, self._settings.hook_hosts):
                raise Undelivered("this server's --allow-hook-host does not cover it", "final")
            self._client = self._client or hook_http.webhook_client()
            answer = await hook_http.post(self._client, policy.url, body, headers)
            return hook_http.verdict_in(answer, masked) if isinstance(message, GateRequest) else None
        try:
            await self._bus.send_to_hook(hook_queue(message.data.project, policy.queue or ""), body, headers)
        except Oversized as error:
            raise Undelivered(str(error), "final") from None
        except BusError as error:
            raise Undelivered(f"the broker did not take the message ({error})", "down") from None
        return None

    async def close(self) -> None:
        if self._client:
            await self._client.aclose()
