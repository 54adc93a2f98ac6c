"""Where a command's requests go: to an engine that the command runs itself."""

import getpass
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from stackroll.service.access import DEFAULT_PROJECT, Caller
from stackroll.service.engine import reading_engine, running_engine
from stackroll.service.session import Session
from stackroll.service.vetting import vet
from stackroll.settings import Settings
from stackroll.store.store import Store
from stackroll_schemas.diagnostics import Diagnostic
from stackroll_schemas.sources import Source
from stackroll_workers.catalog import load_catalog

Backend = Session


def project() -> str:
    return os.environ.get("STACKROLL_PROJECT") or DEFAULT_PROJECT


def embedded_settings() -> Settings:
    """The user can run anything on this machine already, so the engine may too."""
    return Settings.from_environment(allow_local=True, hook_hosts=("*",))


@asynccontextmanager
async def connect(*, changing: bool = False) -> AsyncIterator[Backend]:
    settings = embedded_settings()
    async with running_engine(settings, embedded=True) if changing else reading_engine(settings) as engine:
        yield Session(engine, Caller.admin(project(), _user()))


@asynccontextmanager
async def local_store() -> AsyncIterator[Store]:
    async with reading_engine(embedded_settings()) as engine:
        yield engine.store


async def check_source(source: Source) -> list[Diagnostic]:
    """The warnings. It opens no store."""
    return vet(source, load_catalog(), embedded_settings(), to_run=False).problems.warnings


def _user() -> str:
    with suppress(KeyError, OSError):
        return getpass.getuser()
    return "admin"
