"""What a guest can do with a signed URL: read one server's metadata, or send one signal."""

import hashlib
import time
from typing import Any

from stackroll.converge import conditions, errands, url_keys
from stackroll.converge.addresses import NEVER, Token
from stackroll.converge.masking import Masker, SecretIndex
from stackroll.coordinator.software_records import addresses_of, signal_inputs
from stackroll.errors import Refused, unless_refused
from stackroll.service.access import Caller
from stackroll.service.engine import Engine
from stackroll.service.software import Software
from stackroll.service.submission import Submissions
from stackroll.store.software import OfStack, Record, read_resources
from stackroll_schemas.jobs import SignalJob
from stackroll_schemas.values import Secret, Value, reveal
from stackroll_workers.guests.boot import collector_settings
from stackroll_workers.guests.deployments import SoftwareDeployment
from stackroll_workers.guests.errands import Errand, Purpose


class Guests:
    def __init__(self, engine: Engine) -> None:
        self._engine, self._addresses = engine, addresses_of(engine.settings, engine.keyring)

    async def admit(self, purpose: Purpose, text: str) -> tuple[Token, OfStack]:
        """A URL whose resource is gone gets the same answer as one that was never good."""
        store, token = self._engine.store, Token.parse(text)
        rows = await store.database.read(read_resources, store.codec, [token.owner]) if token else {}
        found = rows.get(token.owner) if token else None
        key = url_keys.key_of(found.resource) if found and not url_keys.is_revoked(found.resource) else None
        if not (token and found and key and token.is_signed_by(key, purpose)):
            raise Refused("the URL is not valid, or its resource has been deleted", "not_found")
        if token.expires != NEVER and token.expires < time.time():
            raise Refused("the URL has expired", "expired")
        return token, found

    async def metadata(self, owner: OfStack) -> dict[str, Value]:
        """A resource's metadata. For a server whose agent polls, that is what the agent is given."""
        resource, key = owner.resource, url_keys.key_of(owner.resource)
        stated, kind = resource.metadata or {}, self._engine.catalog.get(resource.type)
        if signals := conditions.signals_of(resource):
            return stated | {name: Secret(signal) for name, signal in signals.items()}
        if not (key and kind and self._addresses and url_keys.polls(kind, resource.properties)):
            return stated
        server_id = reveal(resource.physical_id)
        offers = await Software(self._engine, owner.stack.project).on_offer(server_id) if server_id else []
        # Each answer has a URL that is good for a whole lifetime. The agent takes it over as it polls.
        url = self._addresses.poll_url(key, owner.id, time.time())
        return stated | {
            "os-collect-config": Secret(_agent_settings(reveal(stated.get("os-collect-config")), url)),
            "deployments": Secret([self._answerable(owner, key, *offer) for offer in offers]),
        }

    async def signal(self, token: Token, owner: OfStack, data: dict[str, Any]) -> None:
        """Returns once the signal has taken effect. One that is late or repeated has none."""
        resource, run = owner.resource, owner.resource.guest_run
        if "unset_hook" in data:
            raise Refused("a signed URL cannot clear a hook", "forbidden")
        if run is None and token.subject != owner.id:
            return await self._answer_standalone(token, owner, data)
        if run and not (resource.task and errands.run_id(owner.id, run) == token.subject):
            return None
        job = SignalJob(stack=owner.stack.name, resource=resource.path, target=token.subject, data=data)
        unless_refused(
            await Submissions(self._engine).submit(Caller(owner.stack.project, "member", "guest"), job)
        )
        return None

    def _answerable(self, server: OfStack, key: str, config: Record, deployment: Record | None) -> Record:
        """A deployment that was made on its own gets a URL too, unless its config has another way."""
        has_a_way = any(
            given.get("name") in ("deploy_signal_id", "deploy_auth_url") for given in config["inputs"]
        )
        if not deployment or deployment["status"] != "IN_PROGRESS" or has_a_way:
            return config
        assert self._addresses
        expires = self._addresses.expiry(time.time())
        url = self._addresses.url(key, "signal", _subject(server, deployment), expires)
        return config | {"inputs": [*config["inputs"], *signal_inputs(url)]}

    async def _answer_standalone(self, token: Token, server: OfStack, data: dict[str, Any]) -> None:
        def awaits_it(deployment: Record) -> bool:
            return deployment["status"] == "IN_PROGRESS" and _subject(server, deployment) == token.subject

        software = Software(self._engine, server.stack.project)
        offers = await software.on_offer(reveal(server.resource.physical_id))
        answered = [(config, made) for config, made in offers if made and awaits_it(made)]
        if not answered:
            return
        config, deployment = answered[0]
        outcome = SoftwareDeployment.outcome("create", Errand("", None, [], config["outputs"]), data, {})
        masker = Masker([SecretIndex([token.signature])])
        changes = {
            "status": "FAILED" if outcome.failure else "COMPLETE",
            "status_reason": masker.mask(outcome.failure) if outcome.failure else "Outputs received",
            "output_values": outcome.attributes,
        }
        await software.change_deployment(deployment["id"], changes, only_if=awaits_it)


def _agent_settings(stated: Any, poll_url: str) -> dict[str, Any]:
    """A template may add settings and collectors, and cannot switch ours off."""
    own, ours = stated if type(stated) is dict else {}, collector_settings(poll_url)
    named = own["collectors"] if type(own.get("collectors")) is list else []
    return own | ours | {"collectors": named + [name for name in ours["collectors"] if name not in named]}


def _subject(server: OfStack, deployment: Record) -> str:
    """Such a deployment has no key, so its server's signs for it. Another config is another run."""
    digest = hashlib.sha256(f"{deployment['id']} {deployment['config_id']}".encode()).digest()
    return f"{server.id}-{int.from_bytes(digest[:8])}"
