"""OS::Nova::KeyPair."""

import asyncio
from collections.abc import Mapping, Set
from contextlib import suppress
from typing import Annotated, Any, Literal, Self

from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat
from pydantic import Field, model_validator

from stackroll_workers.openstack.base import CloudObject
from stackroll_workers.openstack.client import Cloud, Json
from stackroll_workers.openstack.collection import USERS, Collection
from stackroll_workers.openstack.errors import Forbidden, NotFound
from stackroll_workers.openstack.marks import InText
from stackroll_workers.property_types import Boolean, String
from stackroll_workers.resource_type import Context, Drift, ForcesReplacement, PermanentError, PropertyModel


class KeyPairProperties(PropertyModel):
    name: Annotated[String, ForcesReplacement] = Field(pattern=r"^[A-Za-z0-9_@. -]{1,255}$")
    """Unique among the user's keys, in all projects. `get_resource` gives it."""
    public_key: Annotated[String | None, ForcesReplacement] = None
    """Without one, an RSA key is made. The idempotency key is added to its comment."""
    save_private_key: Annotated[Boolean, ForcesReplacement] = False
    """Keep the private half of a key that is made here."""
    type: Annotated[Literal["ssh", "x509"], ForcesReplacement] = "ssh"
    """`x509` needs a `public_key`."""
    user: Annotated[String | None, ForcesReplacement] = None
    """The name or id of another user whose key it is to be. For administrators."""

    @model_validator(mode="after")
    def _can_be_made(self) -> Self:
        if self.type == "x509" and not self.public_key:
            raise ValueError("a key of type x509 needs a public_key")
        return self


class KeyPair(CloudObject[KeyPairProperties]):
    """A public key for logging in to servers."""

    name = "OS::Nova::KeyPair"
    Properties = KeyPairProperties
    attributes = {
        "public_key": "The public half.",
        "private_key": "With `save_private_key`, the private half of a key that was made here.",
    }
    secret_attributes = frozenset({"private_key"})
    collection = Collection("compute", "os-keypairs", "keypair", version="2.10")
    mark = InText("public_key")
    can_have_twins = False

    @classmethod
    def holdings(cls, properties: Mapping[str, Any]) -> Set[str]:
        return {f"{properties.get('name')} of {properties.get('user')}"}

    async def made_earlier(self, cloud: Cloud, ctx: Context, want: KeyPairProperties) -> list[Json]:
        try:
            found = await self.read(cloud, want, want.name)
        except NotFound:
            return []
        return [found] if self.mark.is_on(found, ctx.key) else []

    async def make(self, cloud: Cloud, ctx: Context, want: KeyPairProperties) -> Json:
        public, private = (want.public_key, "") if want.public_key else await asyncio.to_thread(_generate)
        body = {
            "name": want.name,
            "type": want.type,
            "public_key": public.strip(),
            **await _owner(cloud, want),
        }
        version = "2.92" if {"@", "."} & set(want.name) else self.collection.version
        made = await cloud.compute.post(
            "os-keypairs", body={"keypair": self.marked(ctx, body)}, version=version
        )
        return {**made["keypair"], "id": want.name, "private_key": private}

    async def complete(self, cloud: Cloud, ctx: Context, want: KeyPairProperties, found: Json) -> Json:
        if want.public_key or not want.save_private_key or "private_key" in found:
            return found
        await self.remove(cloud, ctx, want, want.name)  # Its private half was lost with the earlier attempt.
        return await self.make(cloud, ctx, want)

    async def read(self, cloud: Cloud, properties: KeyPairProperties, object_id: str) -> Json:
        return await self._read(cloud, object_id, await _owner(cloud, properties))

    async def existing(self, cloud: Cloud, ctx: Context, properties: KeyPairProperties) -> Json:
        """Names are per user, and whoever acts on the stack now may not be the one who made it."""
        user_id = (ctx.task.attributes or {}).get("show", {}).get("user_id")
        try:
            owner = {"user_id": user_id} if user_id else await _owner(cloud, properties)
            return await self._read(cloud, ctx.task.physical_id or properties.name, owner)
        except NotFound:
            raise Drift.gone() from None
        except Forbidden:
            if not user_id:
                raise
            raise PermanentError(
                f"the key pair belongs to the user {user_id}: act as that user or as an administrator, "
                "or give it the deletion_policy Retain"
            ) from None

    async def remove(self, cloud: Cloud, ctx: Context, have: KeyPairProperties, object_id: str) -> None:
        with suppress(Drift):  # Ours is gone, and a key that has taken its name is not ours to delete.
            found = await self.existing(cloud, ctx, have)
            await self.drifted(cloud, ctx, have, found)
            await self.collection.delete(cloud, object_id, user_id=found["user_id"])

    async def drifted(self, cloud: Cloud, ctx: Context, properties: KeyPairProperties, found: Json) -> Json:
        if (ctx.task.attributes or {}).get("public_key") not in (None, self.unmarked(found)["public_key"]):
            raise Drift("another key has taken its name")
        return {}

    async def attributes_of(self, cloud: Cloud, ctx: Context, want: KeyPairProperties, found: Json) -> Json:
        private = found.get("private_key") or (ctx.task.attributes or {}).get("private_key", "")
        return {
            "public_key": found["public_key"],
            "private_key": private if want.save_private_key else "",
            "show": {key: value for key, value in found.items() if key != "private_key"},
        }

    async def _read(self, cloud: Cloud, name: str, owner: Json) -> Json:
        shown = await cloud.compute.get("os-keypairs", name, version=self.collection.version, **owner)
        return {**shown["keypair"], "id": name}


async def _owner(cloud: Cloud, properties: KeyPairProperties) -> dict[str, Any]:
    return {"user_id": await USERS.id_of(cloud, properties.user)} if properties.user else {}


def _generate() -> tuple[str, str]:
    """Nova has stopped doing this. RSA is what it made, and what every guest accepts."""
    key = rsa.generate_private_key(public_exponent=65537, key_size=3072)
    public = key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH)
    private = key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption())
    return public.decode(), private.decode()
