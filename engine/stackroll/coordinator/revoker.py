"""Deletes the trusts that stacks no longer act by. A stack lists each until it is told that it is gone."""

from collections.abc import Callable, Iterable

import structlog
from tenacity import AsyncRetrying, retry_if_exception_type, wait_exponential

from stackroll.converge.facts import Fact, TrustDeleted
from stackroll.coordinator.background import Background
from stackroll.store.records import StackRef
from stackroll_schemas.authority import Authority
from stackroll_schemas.values import reveal
from stackroll_workers.openstack.credentials import Credentials
from stackroll_workers.resource_type import PermanentError, TemporaryError

log = structlog.get_logger()


class Revoker:
    def __init__(self, credentials: Credentials, tell: Callable[[str, Fact], None]) -> None:
        self._credentials, self._tell = credentials, tell
        self._in_hand: set[str] = set()
        self._background = Background()

    def follow(self, stack: StackRef, spent: Iterable[Authority]) -> None:
        for authority in spent:
            if (trust_id := reveal(authority.trust_id)) not in self._in_hand:
                self._in_hand.add(trust_id)
                self._background.spawn(self._revoke(stack, authority, trust_id))

    async def close(self) -> None:
        await self._background.close()

    async def _revoke(self, stack: StackRef, authority: Authority, trust_id: str) -> None:
        from stackroll_workers.openstack.keystone import delete_trust  # Few engines ever need its imports.

        async def attempt() -> None:
            await delete_trust(await self._credentials.acting_for(stack.project, authority), trust_id)

        try:
            await AsyncRetrying(retry=retry_if_exception_type(TemporaryError), wait=wait_exponential(max=60))(
                attempt
            )
        except PermanentError as error:  # As a rule it is gone already, or its trustor is.
            log.info("a trust could not be deleted", stack=stack.name, of=authority.user_name, why=str(error))
        finally:
            self._in_hand.discard(trust_id)
        self._tell(stack.id, TrustDeleted(authority))
