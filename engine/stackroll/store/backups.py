"""A backup is a SQLite file with the store's own schema, whichever database it was made from."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import URL, Connection, NullPool, create_engine
from sqlalchemy.exc import DatabaseError

from stackroll.errors import Refused
from stackroll.store import schema
from stackroll.store.database import Database
from stackroll.store.wholesale import copy_tables
from stackroll_workers.durable import sync_folder


async def back_up(database: Database, path: Path) -> dict[str, int]:
    """The file appears whole or not at all, and never replaces another."""
    if path.exists() or not path.parent.is_dir():
        raise Refused(f"{path} exists already" if path.exists() else f"there is no folder {path.parent}")
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=f".{path.name}.") as scratch:

        def copy(source: Connection) -> dict[str, int]:
            with _file(Path(scratch.name)) as target:
                target.exec_driver_sql("BEGIN")
                schema.create(target)
                counts = copy_tables(source, target)
                target.exec_driver_sql("COMMIT")
            return counts

        counts = await database.read(copy)
        path.hardlink_to(scratch.name)
    sync_folder(path.parent)
    return counts


async def restore(database: Database, path: Path) -> dict[str, int]:
    """Into a store without stacks, in one transaction. An earlier schema is migrated on the way."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            with _file(working := Path(shutil.copyfile(path, Path(folder) / "backup"))) as source:
                if schema.revision(source) is None:
                    raise Refused(f"{path} is not a stackroll backup")
                schema.upgrade(source)
        except (OSError, DatabaseError) as error:
            raise Refused(f"cannot read the backup {path}: {getattr(error, 'orig', error)}") from None

        def copy(target: Connection) -> dict[str, int]:
            with _file(working) as source:
                return copy_tables(source, target)

        await schema.migrate(database)
        return await database.write(copy)


@contextmanager
def _file(path: Path) -> Iterator[Connection]:
    engine = create_engine(
        URL.create("sqlite", database=str(path)), poolclass=NullPool, isolation_level="AUTOCOMMIT"
    )
    with engine.connect() as connection:
        yield connection
