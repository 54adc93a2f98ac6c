"""The second schema."""

from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_index("software_by_server", "software", ["project", "server_id"])
