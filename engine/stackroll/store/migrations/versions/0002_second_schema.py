"""The second schema."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_index("software_by_server", "software", ["project", "server_id"])
    op.add_column("stacks", sa.Column("check_at", sa.Double))
    op.create_index("stacks_by_check", "stacks", ["check_at"])
