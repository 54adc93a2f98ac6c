"""Puts an engine together: its store, its bus, a coordinator and a worker."""

from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any

from stackroll.bus.bus import Bus, open_bus
from stackroll.coordinator.coordinator import Coordinator
from stackroll.coordinator.listener import Listener
from stackroll.coordinator.spans import Spans
from stackroll.errors import Refused
from stackroll.service.event_tails import Tails
from stackroll.settings import Settings
from stackroll.store.store import Store
from stackroll_schemas.sealing import Keyring, SealError
from stackroll_workers import tracing
from stackroll_workers.catalog import load_catalog
from stackroll_workers.durable import create_once
from stackroll_workers.lazy import Lazy, names_except
from stackroll_workers.openstack.credentials import Credentials
from stackroll_workers.resource_type import Catalog, Managed
from stackroll_workers.runner import Worker
from stackroll_workers.software.pushed import NotAllowed

STOP_GRACE_SECONDS = 10.0
_NEW_KEY = "for a new store, `stackroll admin new-key` makes one"


@dataclass(slots=True)
class Engine:
    settings: Settings
    keyring: Keyring
    catalog: Catalog
    store: Store
    bus: Bus | None = None
    coordinator: Coordinator | None = None
    """None in an engine that only reads."""
    worker: Worker | None = None
    credentials: Credentials = field(default_factory=Credentials)
    tails: Tails = field(default_factory=Tails)


def load_keyring(settings: Settings) -> Keyring:
    path = settings.key_file
    try:
        return Keyring(settings.key or create_once(path, Keyring.new_key()))
    except SealError as error:
        raise Refused(f"{'STACKROLL_KEY' if settings.key else path}: {error}; {_NEW_KEY}") from None


@asynccontextmanager
async def reading_engine(settings: Settings, catalog: Catalog | None = None) -> AsyncIterator[Engine]:
    keyring = load_keyring(settings)
    store = await Store.open(settings, keyring)
    try:
        yield Engine(
            settings, keyring, catalog or load_catalog(), store, credentials=Credentials(settings.lend_to)
        )
    finally:
        await store.close()


@asynccontextmanager
async def running_engine(
    settings: Settings,
    *,
    embedded: bool = False,
    workers: bool = True,
    catalog: Catalog | None = None,
    listeners: Sequence[Listener] = (),
) -> AsyncIterator[Engine]:
    async with reading_engine(settings, catalog) as engine, AsyncExitStack() as stack:
        engine.bus = bus = await open_bus(settings, engine.keyring)
        stack.push_async_callback(bus.close)
        coordinator = Coordinator(
            engine.store,
            bus,
            engine.keyring,
            engine.catalog,
            settings,
            embedded=embedded,
            credentials=engine.credentials,
            listeners=[*listeners, Spans()] if tracing.enabled() else listeners,
        )
        await coordinator.start()
        stack.push_async_callback(coordinator.stop)
        engine.coordinator = coordinator
        if workers:
            grace = 0.2 if embedded else STOP_GRACE_SECONDS  # Ctrl-C must not keep a person waiting.
            if embedded and settings.broker and (settings.database or "").startswith("postgres"):
                # These are a cluster's queues, and nobody has allowed its members' scripts on this
                # machine, or lent them this user's credentials.
                settings = replace(settings, allow_local=False, lend_to=())
            shared = engine.credentials if settings is engine.settings else None
            worker = running_worker(settings, bus, engine.catalog, grace=grace, credentials=shared)
            engine.worker = await stack.enter_async_context(worker)
        yield engine


@asynccontextmanager
async def running_worker(
    settings: Settings,
    bus: Bus,
    catalog: Catalog,
    patterns: Collection[str] = ("*",),
    grace: float = STOP_GRACE_SECONDS,
    credentials: Credentials | None = None,
) -> AsyncIterator[Worker]:
    allowed = names_except(
        catalog,
        lambda kind: (
            not issubclass(kind, Managed) or kind.awaits_signals or (kind.local and not settings.allow_local)
        ),
    )
    names = [name for name in allowed if any(fnmatchcase(name, pattern) for pattern in patterns)]
    stand_ins = {} if settings.allow_local or settings.broker else {NotAllowed.name: NotAllowed}
    types: Lazy[Any] = Lazy([*names, *stand_ins], lambda name: stand_ins.get(name) or catalog[name])
    if not types:
        raise Refused(f"no type matches {', '.join(patterns)}; the Local:: types also need --allow-local")
    worker = Worker(
        bus,
        types,
        settings.home / "local",
        concurrency=settings.concurrency,
        max_attribute_bytes=settings.limits.max_attribute_bytes,
        credentials=credentials or Credentials(settings.lend_to),
    )
    await worker.start()
    try:
        yield worker
    finally:
        await worker.stop(grace)


@asynccontextmanager
async def worker_on_broker(settings: Settings, patterns: Collection[str]) -> AsyncIterator[Worker]:
    if not settings.broker:
        raise Refused("a worker takes its tasks from a broker: set STACKROLL_BROKER")
    bus = await open_bus(settings, load_keyring(settings))
    async with AsyncExitStack() as stack:
        stack.push_async_callback(bus.close)
        worker = await stack.enter_async_context(running_worker(settings, bus, load_catalog(), patterns))
        yield worker
