"""Alembic's entry point. `schema.upgrade` gives it a connection that is in a transaction and has the lock."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], render_as_batch=True)
context.run_migrations()
