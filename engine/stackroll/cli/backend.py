"""Where a command's requests go: to the server at STACKROLL_URL, or to an engine that it runs itself.

The engine is imported late, so that a command for a server never loads the store.
"""

import getpass
import os
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING

from stackroll.client import Client
from stackroll.errors import Refused
from stackroll.settings import Settings
from stackroll_schemas.base import PROJECT_PATTERN, PROJECT_RULE
from stackroll_schemas.diagnostics import Diagnostic
from stackroll_schemas.sources import Source

if TYPE_CHECKING:
    from stackroll.service.session import Session
    from stackroll.store.store import Store

_PATIENCE_SECONDS = 3
"""A person wants to hear soon that the URL is wrong."""


def project() -> str:
    from stackroll.service.access import DEFAULT_PROJECT

    name = os.environ.get("STACKROLL_PROJECT") or DEFAULT_PROJECT
    if not re.fullmatch(PROJECT_PATTERN, name):
        raise Refused(f"STACKROLL_PROJECT: {PROJECT_RULE}")
    return name


def embedded_settings() -> Settings:
    """The user can run anything on this machine already, so the engine may too."""
    return Settings.from_environment(allow_local=True, hook_hosts=("*",), lend_to=("*",))


@asynccontextmanager
async def connect(*, changing: bool = False) -> AsyncIterator["Client | Session"]:
    if server := _server():
        async with server:
            yield server
        return
    from stackroll.service.access import Caller
    from stackroll.service.engine import reading_engine, running_engine
    from stackroll.service.session import Session
    from stackroll_workers import tracing

    tracing.be_brief()
    settings, caller = embedded_settings(), Caller.admin(project(), _user())
    async with running_engine(settings, embedded=True) if changing else reading_engine(settings) as engine:
        yield Session(engine, caller)


def store_settings() -> Settings:
    """For a command that works on the store itself, which someone may take to be the server's."""
    from stackroll.cli.printing import say

    settings = Settings.from_environment()
    if os.environ.get("STACKROLL_URL") and not settings.database:
        say(f"warning: this command ignores STACKROLL_URL, and works on the store in {settings.home}")
    return settings


@asynccontextmanager
async def local_store() -> AsyncIterator["Store"]:
    from stackroll.service.engine import reading_engine

    async with reading_engine(store_settings()) as engine:
        yield engine.store


async def check_source(source: Source) -> list[Diagnostic]:
    """The warnings. It opens no store. A server judges by its own types and limits."""
    if server := _server():
        async with server:
            return await server.validate(source)
    from stackroll.service.vetting import vet
    from stackroll_workers.catalog import load_catalog

    return vet(source, load_catalog(), embedded_settings(), to_run=False).problems.warnings


def _server() -> Client | None:
    if not (url := os.environ.get("STACKROLL_URL")):
        return None
    if not url.lower().startswith(("http://", "https://")):
        raise Refused("STACKROLL_URL must be a server's root, such as http://127.0.0.1:8004")
    return Client(url, patience=_PATIENCE_SECONDS)


def _user() -> str:
    with suppress(KeyError, OSError):
        return getpass.getuser()
    return "admin"
