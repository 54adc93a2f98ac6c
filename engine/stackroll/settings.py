"""How an engine is set up, read from STACKROLL_* variables."""

import os
import re
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from stackroll.errors import Refused
from stackroll.limits import Limits

PREFIX = "STACKROLL_"
_SQLITE = "sqlite:///"


@dataclass(frozen=True, slots=True)
class Settings:
    home: Path
    database: str | None = field(default=None, repr=False)
    broker: str | None = field(default=None, repr=False)
    key: str | None = field(default=None, repr=False)
    queue_type: str = "classic"
    """Of the task and report queues. A RabbitMQ cluster wants "quorum"."""
    lease: float = 10
    """Seconds after which a silent worker's tasks, or a silent coordinator's stacks, go to another."""
    concurrency: int = 128
    retention_days: float = 90
    """How long events, job ids, old revisions and deleted stacks are kept."""
    limits: Limits = field(default_factory=Limits)
    allow_local: bool = False
    hook_hosts: tuple[str, ...] = ()
    """Patterns of the hosts that webhooks may call."""
    public_url: str | None = None
    """Where guests reach a server of this engine."""
    guest_url_days: float = 365
    """How long a poll URL is good for, if its agent never takes a newer one."""
    lend_to: tuple[str, ...] = ()
    """Patterns of the projects whose stacks may use this process's own OpenStack credentials."""
    keystone: bool = False
    """A server takes Keystone's tokens. Its own credentials are then those of the user that callers trust."""
    keystone_admin_projects: tuple[str, ...] = ()
    """The ids of the projects whose admins are ours."""

    @property
    def key_file(self) -> Path:
        return self.home / "key"

    @property
    def database_file(self) -> Path | None:
        """None unless the store is SQLite."""
        url = self.database or f"{_SQLITE}{self.home / 'stackroll.db'}"
        return Path(url.removeprefix(_SQLITE)).absolute() if url.startswith(_SQLITE) else None

    @classmethod
    def from_environment(cls, **overrides: Any) -> "Settings":
        numbers = {"lease": float, "concurrency": int, "retention_days": float, "guest_url_days": float}
        given = {name: _text(name) for name in ("database", "broker", "key", "queue_type", "public_url")}
        given |= {name: _number(name, kind) for name, kind in numbers.items()}
        limits = {limit.name: _number(limit.name, int) for limit in fields(Limits)}
        stated: dict[str, Any] = {
            name: value for name, value in (given | overrides).items() if value is not None
        }
        if "public_url" in stated:
            stated["public_url"] = _public_url(stated["public_url"])
        settings = cls(_home(), limits=Limits(**{n: v for n, v in limits.items() if v}), **stated)
        if settings.queue_type not in ("classic", "quorum"):
            raise Refused(f"{PREFIX}QUEUE_TYPE must be classic or quorum")
        return settings


def _home() -> Path:
    if home := _text("home"):
        return Path(home).expanduser().absolute()
    import platformdirs

    return platformdirs.user_data_path("stackroll")


def _public_url(given: str) -> str:
    """It goes into shell scripts and configuration files as it is."""
    if not re.fullmatch(r"https?://([\w.-]+|\[[0-9a-fA-F:.]+\])(:\d{1,5})?(/[\w.~/-]*)?", given, re.ASCII):
        raise Refused(f"{PREFIX}PUBLIC_URL must be like https://HOST[:PORT][/PATH], with nothing more")
    return given.rstrip("/")


def _text(name: str) -> str | None:
    return os.environ.get(PREFIX + name.upper()) or None


def _number(name: str, kind: type) -> Any:
    text = _text(name)
    try:
        if text is None or 0 < kind(text) < float("inf"):
            return text and kind(text)
    except ValueError:
        pass
    raise Refused(
        f"{PREFIX}{name.upper()} must be a positive {'whole ' if kind is int else ''}number, not {text!r}"
    )
