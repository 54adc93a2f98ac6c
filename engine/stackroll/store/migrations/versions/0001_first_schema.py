"""The first schema."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

_PATH = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def _key(name: str, kind: Any = sa.Text) -> sa.Column[Any]:
    return sa.Column(name, kind, primary_key=True, autoincrement=False)


def _required(**kinds: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name, kind in kinds.items()]


def _optional(**kinds: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind) for name, kind in kinds.items()]


def upgrade() -> None:
    text, number, big, time, blob = sa.Text, sa.Integer, sa.BigInteger, sa.Double, sa.LargeBinary
    op.create_table(
        "stacks",
        _key("id"),
        *_required(project=text, name=text),
        *_optional(live_name=text, seat=number),
        *_required(submitted=number, published=big, created_at=time, summary=text, header=blob),
        sa.UniqueConstraint("project", "live_name", name="stacks_by_name"),
    )
    owned = sa.text("seat IS NOT NULL")
    op.create_index("stacks_by_seat", "stacks", ["seat"], postgresql_where=owned, sqlite_where=owned)
    op.create_table(
        "resources", _key("stack_id"), _key("id", number), *_required(path=_PATH, depth=number, body=blob)
    )
    op.create_index("resources_by_path", "resources", ["stack_id", "depth", "path"])
    op.create_table(
        "revisions",
        _key("stack_id"),
        _key("number", number),
        *_required(author=text, created_at=time, source=blob),
    )
    op.create_table(
        "events",
        _key("stack_id"),
        _key("sequence", big),
        *_required(time=time, kind=text, path=_PATH, data=text),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "feed", _key("project"), _key("position", big), *_required(stack_id=text, first=big, last=big)
    )
    op.create_index("feed_by_stack", "feed", ["stack_id", "last"])
    op.create_table("feed_ends", _key("project"), *_required(position=big), *_optional(expired=big))
    op.create_table("gates", _key("id"), *_required(stack_id=text, finished=sa.Boolean, body=blob))
    op.create_index("gates_by_stack", "gates", ["stack_id", "finished"])
    op.create_table(
        "jobs",
        _key("project"),
        _key("id"),
        *_required(digest=text),
        *_optional(stack_id=text, number=number),
        *_required(author=text, created_at=time),
        *_optional(body=blob),
        *_required(reply=text),
        *_optional(reply_to=text, correlation_id=text),
    )
    op.create_index("jobs_by_stack", "jobs", ["stack_id", "number"])
    op.create_table("seats", _key("id", number), *_required(epoch=big, expires_at=time))
    op.create_table(
        "tokens",
        _key("id"),
        *_required(digest=text, name=text, project=text, role=text, created_at=time, revoked=sa.Boolean),
        sa.UniqueConstraint("digest", name="tokens_by_digest"),
    )
    op.create_table(
        "software",
        _key("project"),
        _key("id"),
        *_required(kind=text),
        *_optional(config_id=text, server_id=text),
        *_required(created_at=time, body=blob),
    )
    op.create_table("inventory", _key("id", number), *_required(generation=big, claims=big, body=text))
    op.create_table(
        "allocations", *map(_key, ("stack_id", "host", "flavor", "amounts")), *_required(servers=number)
    )
    op.create_index("allocations_by_host", "allocations", ["host"])
    op.create_table("key_check", _key("id", number), *_required(sealed=blob))
