"""The tables. A change here needs a migration, and a new `SCHEMA_REVISION`."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Connection,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
    event,
    text,
)

SCHEMA_REVISION = "0002"

metadata = MetaData()

# Ranges of paths select subtrees, so paths must sort by their bytes.
_Path = Text().with_variant(Text(collation="C"), "postgresql")

stacks = Table(
    "stacks",
    metadata,
    Column("id", Text, primary_key=True),
    Column("project", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("live_name", Text),  # Null once the stack is deleted, which frees the name.
    Column("seat", Integer),  # Null while nothing is happening to the stack.
    Column("submitted", Integer, nullable=False),  # How many jobs have been put in its inbox.
    Column("published", BigInteger, nullable=False),  # The last event that is known to be on the broker.
    Column("created_at", Double, nullable=False),
    Column("summary", Text, nullable=False),
    Column("header", LargeBinary, nullable=False),
    Column("check_at", Double),  # When its next scheduled check is due.
    UniqueConstraint("project", "live_name", name="stacks_by_name"),
    Index("stacks_by_seat", "seat"),
    Index("stacks_by_check", "check_at"),
)


@event.listens_for(stacks, "before_create")
def _index_only_the_owned(table: Table, connection: Connection, **_: object) -> None:
    """Said only now, since an option for PostgreSQL would have every command load that dialect."""
    [by_seat] = (index for index in table.indexes if index.name == "stacks_by_seat")
    by_seat.dialect_kwargs[f"{connection.dialect.name}_where"] = text("seat IS NOT NULL")


resources = Table(
    "resources",
    metadata,
    Column("stack_id", Text, primary_key=True),
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("path", _Path, nullable=False),
    Column("depth", Integer, nullable=False),
    Column("body", LargeBinary, nullable=False),
    Index("resources_by_path", "stack_id", "depth", "path"),
)

revisions = Table(
    "revisions",
    metadata,
    Column("stack_id", Text, primary_key=True),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("author", Text, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("source", LargeBinary, nullable=False),
)

events = Table(
    "events",
    metadata,
    Column("stack_id", Text, primary_key=True),
    Column("sequence", BigInteger, primary_key=True, autoincrement=False),
    Column("time", Double, nullable=False),
    Column("kind", Text, nullable=False),
    Column("path", _Path, nullable=False),
    Column("data", Text, nullable=False),
    sqlite_with_rowid=False,
)

# A project's events in one order. Each row is a run of one stack's events, added after they were committed.
feed = Table(
    "feed",
    metadata,
    Column("project", Text, primary_key=True),
    Column("position", BigInteger, primary_key=True, autoincrement=False),  # That of the run's last event.
    Column("stack_id", Text, nullable=False),
    Column("first", BigInteger, nullable=False),
    Column("last", BigInteger, nullable=False),
    Index("feed_by_stack", "stack_id", "last"),
)

feed_ends = Table(
    "feed_ends",
    metadata,
    Column("project", Text, primary_key=True),
    Column("position", BigInteger, nullable=False),
    Column("expired", BigInteger),  # The last position that retention has removed.
)

gates = Table(
    "gates",
    metadata,
    Column("id", Text, primary_key=True),
    Column("stack_id", Text, nullable=False),
    Column("finished", Boolean, nullable=False),
    Column("body", LargeBinary, nullable=False),
    Index("gates_by_stack", "stack_id", "finished"),
)

# The inbox, and afterwards each job's outcome.
jobs = Table(
    "jobs",
    metadata,
    Column("project", Text, primary_key=True),
    Column("id", Text, primary_key=True),
    Column("digest", Text, nullable=False),
    Column("stack_id", Text),
    Column("number", Integer),  # Its place in its stack's inbox.
    Column("author", Text, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("body", LargeBinary),  # Null once a coordinator has taken the job.
    Column("reply", Text, nullable=False),
    Column("reply_to", Text),  # Null once the outcome is known to be on the broker.
    Column("correlation_id", Text),
    Index("jobs_by_stack", "stack_id", "number"),
)

seats = Table(
    "seats",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("epoch", BigInteger, nullable=False),
    Column("expires_at", Double, nullable=False),
)

tokens = Table(
    "tokens",
    metadata,
    Column("id", Text, primary_key=True),
    Column("digest", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("project", Text, nullable=False),
    Column("role", Text, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("revoked", Boolean, nullable=False),
    UniqueConstraint("digest", name="tokens_by_digest"),
)

# Software configs and deployments. Those of a stack have an empty body, since they are resources.
software = Table(
    "software",
    metadata,
    Column("project", Text, primary_key=True),
    Column("id", Text, primary_key=True),
    Column("kind", Text, nullable=False),  # "config" or "deployment".
    Column("config_id", Text),  # Of a deployment.
    Column("server_id", Text),  # Of a deployment.
    Column("created_at", Double, nullable=False),
    Column("body", LargeBinary, nullable=False),
    Index("software_by_server", "project", "server_id"),
)

# One row, which every change to the inventory or the allocations locks.
inventory = Table(
    "inventory",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("generation", BigInteger, nullable=False),  # Counts the loads.
    Column("claims", BigInteger, nullable=False),  # Counts the changes to the allocations.
    Column("body", Text, nullable=False),
)

allocations = Table(
    "allocations",
    metadata,
    Column("stack_id", Text, primary_key=True),
    Column("host", Text, primary_key=True),
    Column("flavor", Text, primary_key=True),
    Column("amounts", Text, primary_key=True),  # Of one server, as its flavor was when it was placed.
    Column("servers", Integer, nullable=False),
    Index("allocations_by_host", "host"),
)

# One sealed row, which tells at start-up whether the key is the one that the store was written with.
key_check = Table(
    "key_check",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("sealed", LargeBinary, nullable=False),
)
