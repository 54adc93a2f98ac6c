"""Seats: who owns which stacks, and the epoch that fences a former owner out."""

from collections.abc import Collection

from sqlalchemy import Connection, bindparam, select, tuple_

from stackroll.errors import StackrollError
from stackroll.store.database import Bulk, Database, dialect_insert
from stackroll.store.records import Seat
from stackroll.store.tables import seats, stacks

# KEY SHARE keeps a takeover waiting until this transaction ends, and lets renewals through.
_SEAT = select(seats.c.epoch).where(seats.c.id == bindparam("id")).with_for_update(read=True, key_share=True)
_EPOCH = Bulk(lambda _: _SEAT, "id")
_OWNED = select(stacks.c.id, stacks.c.seat, stacks.c.submitted).where(stacks.c.seat.is_not(None))


class Fenced(StackrollError):
    """Another coordinator has taken the seat. Nothing was committed."""

    def __init__(self, seat: Seat) -> None:
        super().__init__(f"seat {seat.id} has passed to another coordinator")
        self.seat = seat


def fence(connection: Connection, held: Collection[Seat]) -> None:
    for seat in sorted(held):
        if _EPOCH.scalar(connection, seat.id) != seat.epoch:
            raise Fenced(seat)


class Seats:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def take_empty(self, lease: float) -> Seat:
        """The lowest seat that has no holder and no stacks."""
        occupied = {seat for _, seat, _ in await self.owned_stacks()}
        candidate = 0
        while candidate in occupied or not (seat := await self.take(candidate, lease)):
            candidate += 1
        return seat

    async def take(self, seat_id: int, lease: float) -> Seat | None:
        """None if the seat has a living holder."""
        database = self._database
        expired = select(seats.c.expires_at <= database.now).where(seats.c.id == seat_id)
        if (
            database.seats_expire
            and await database.read(lambda connection: connection.scalar(expired)) is False
        ):
            return None
        if not database.lock_seat(seat_id):
            return None
        seat = None
        try:
            seat = await database.write(self._take, seat_id, lease)
        finally:
            if seat is None:
                database.unlock_seat(seat_id)
        return seat

    async def renew(self, held: Collection[Seat], lease: float) -> set[Seat]:
        """Gives those that are still ours."""
        if not self._database.seats_expire:
            return set(held)
        ours = seats.update().where(tuple_(seats.c.id, seats.c.epoch).in_(held))
        renewal = ours.values(expires_at=self._database.now + lease).returning(seats.c.id, seats.c.epoch)
        return await self._database.write_urgently(
            lambda connection: {Seat(*row) for row in connection.execute(renewal)}
        )

    async def give_up(self, held: Collection[Seat]) -> None:
        release = seats.update().where(tuple_(seats.c.id, seats.c.epoch).in_(held)).values(expires_at=0)
        try:
            if self._database.seats_expire:
                await self._database.write(lambda connection: connection.execute(release).close())
        finally:
            for seat in held:
                self._database.unlock_seat(seat.id)

    def forget(self, seat: Seat) -> None:
        self._database.unlock_seat(seat.id)

    async def attends(self, stack_id: str) -> bool:
        """Whether a living coordinator has the stack."""
        database = self._database
        query = select(seats.c.id, seats.c.expires_at > database.now).join(
            stacks, stacks.c.seat == seats.c.id
        )
        seat = await database.read(
            lambda connection: connection.execute(query.where(stacks.c.id == stack_id)).first()
        )
        if seat is None or database.seats_expire:
            return bool(seat and seat[1])
        if free := database.lock_seat(seat[0]):
            database.unlock_seat(seat[0])
        return not free

    async def vacant(self) -> dict[int, bool]:
        """The seats whose leases are over, each with whether its holder fell silent rather than left."""
        query = select(seats.c.id, seats.c.expires_at).where(seats.c.expires_at <= self._database.now)
        rows = await self._database.read(lambda connection: connection.execute(query).all())
        return {seat_id: self._database.seats_expire and expiry > 0 for seat_id, expiry in rows}

    async def wait_out(self, seat: Seat) -> None:
        """Returns once every earlier commit under the seat has ended, even one whose answer was lost."""
        lock = select(seats.c.id).where(seats.c.id == seat.id).with_for_update()
        await self._database.write(lambda connection: connection.execute(lock).close())

    async def owned_stacks(self) -> list[tuple[str, int, int]]:
        """Each stack with work to do: its id, its seat, and how many jobs it has had."""
        return await self._database.read(
            lambda connection: [tuple(row) for row in connection.execute(_OWNED)]
        )

    def _take(self, connection: Connection, seat_id: int, lease: float) -> Seat | None:
        now, this = self._database.now, seats.c.id == seat_id
        new = dialect_insert(connection.dialect, seats).values(id=seat_id, epoch=0, expires_at=0)
        connection.execute(new.on_conflict_do_nothing())
        expired = connection.scalar(select(seats.c.expires_at <= now).where(this).with_for_update())
        if self._database.seats_expire and not expired:
            return None
        taking = seats.update().where(this).values(epoch=seats.c.epoch + 1, expires_at=now + lease)
        return Seat(seat_id, connection.execute(taking.returning(seats.c.epoch)).scalar_one())
