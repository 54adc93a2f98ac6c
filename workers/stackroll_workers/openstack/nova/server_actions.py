"""What Nova does to a server over time. Each looks first, since an earlier attempt may have done it."""

import asyncio
from contextlib import suppress
from typing import Any

from stackroll_schemas.inventory import Binding
from stackroll_workers.openstack.client import Cloud, Json
from stackroll_workers.openstack.collection import NOVA, SERVERS
from stackroll_workers.openstack.errors import CloudError
from stackroll_workers.openstack.nova.server_properties import ServerProperties
from stackroll_workers.openstack.nova.user_data import unquoted
from stackroll_workers.openstack.nova.watching import is_busy, look_again
from stackroll_workers.openstack.waiting import pauses
from stackroll_workers.resource_type import PermanentError

_HOST = "OS-EXT-SRV-ATTR:host"


class Actions:
    def __init__(self, cloud: Cloud, server: Json) -> None:
        self._cloud, self._server = cloud, server
        self._path = ("servers", server["id"])
        self.rebuilt = False

    async def put(self, part: str, value: Any) -> None:
        await self._cloud.compute.put(*self._path, part, body={part: value}, version=NOVA)

    async def act(self, action: str, arguments: Json | None = None, version: str = NOVA) -> Json:
        """Gives the server once the action is over."""
        await self._cloud.compute.post(*self._path, "action", body={action: arguments}, version=version)
        return await self._look()

    async def rebuild(self, image_id: str, news: Json, want: ServerProperties) -> None:
        """`news` is what changes besides the image."""
        if not news and self._server["image"]["id"] == image_id and self._server["status"] != "ERROR":
            return
        arguments = {
            "imageRef": image_id,
            **news,
            **({"adminPass": want.admin_pass} if want.admin_pass else {}),
        }
        if want.image_update_policy == "REBUILD_PRESERVE_EPHEMERAL":
            arguments["preserve_ephemeral"] = True
        if want.personality and not news:  # The microversion that takes user data takes no files.
            arguments["personality"] = want.files
        with unquoted(arguments):
            server = await self.act("rebuild", arguments, "2.57" if news else NOVA)
        if server["status"] == "ERROR" or server["image"]["id"] != image_id:
            raise await self.failure("rebuild")
        self.rebuilt = True

    async def resize(self, flavor: Json, bound: Binding) -> None:
        """Nova chooses the host, so a server that is bound to one is migrated there afterwards."""
        if not self.has(flavor):
            zone = (await self.act("resize", {"flavorRef": flavor["id"]}))["OS-EXT-AZ:availability_zone"]
            if (
                bound.zone not in (None, zone)
                and not bound.host
                and self._server["status"] == "VERIFY_RESIZE"
            ):
                await self.act("revertResize")  # It was made with no zone, so Nova does not hold it to one.
                raise PermanentError(
                    f"a resize took it out of {bound.zone}, against its placement rule, and was reverted; "
                    "set its flavor_update_policy to REPLACE"
                )
            await self.confirm_resize()
        if not self.has(flavor):  # With no room for it, Nova leaves the server as it was.
            raise await self.failure("resize")
        if bound.host not in (None, self._server.get(_HOST)):
            await self.act("migrate", {"host": bound.host}, "2.56")
            await self.confirm_resize()
            if self._server.get(_HOST) != bound.host:
                raise await self.failure("migrate")

    async def confirm_resize(self) -> None:
        if self._server["status"] != "VERIFY_RESIZE":
            return
        try:
            await self.act("confirmResize")
        except CloudError as error:  # The cloud, or an earlier attempt, may be confirming it already.
            if error.status not in (400, 409):
                raise
        waits = pauses()
        while self._server["status"] == "VERIFY_RESIZE":  # No task state shows that this is under way.
            await asyncio.sleep(next(waits))
            await self._look()

    async def failure(self, action: str) -> PermanentError:
        why = self._server.get("fault", {}).get("message") or await self._last_error()
        return PermanentError(f"Nova could not {action} the server{f': {why}' if why else ''}")

    async def _look(self) -> Json:
        self._server, waits = await SERVERS.get(self._cloud, self._server["id"]), pauses()
        while is_busy(self._server):
            self._server = await look_again(self._cloud, self._server, next(waits))
        return self._server

    async def _last_error(self) -> str:
        """From 2.84, Nova tells a server's owner what kind of error ended an action."""
        path = (*self._path, "os-instance-actions")
        with suppress(CloudError):
            for newest in (await self._cloud.compute.get(*path))["instanceActions"][:1]:
                shown = await self._cloud.compute.get(*path, newest["request_id"], version="2.84")
                events = shown["instanceAction"].get("events", ())
                return next((str(event["details"]) for event in events if event.get("details")), "")
        return ""

    def has(self, flavor: Json) -> bool:
        """A server keeps a copy of its flavor, without the id."""
        own = self._server["flavor"]
        return all(own[key] == flavor[key] for key in ("vcpus", "ram", "disk")) and (
            own["original_name"] == flavor["name"]
        )
