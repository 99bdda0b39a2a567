"""What a stay's extract says of it, and renumbered visits."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    for table, name in (
        ("stays", "confirmed"),
        ("stays", "expires"),
        ("stays", "closed_only"),
        ("stays", "undated"),
        ("movements", "confirmed"),
        ("movements", "expires"),
    ):
        op.add_column(
            table, sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.false())
        )
    for table, name in (("stays", "listing"), ("movements", "prior")):
        op.add_column(table, sa.Column(name, sa.Text(), nullable=False, server_default=""))
    for table, name in (("stays", "as_of"), ("movements", "stated")):
        op.add_column(table, sa.Column(name, sa.BigInteger(), nullable=True))
