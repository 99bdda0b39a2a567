"""Hourly data."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.create_table(
        "intraday_series",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("site_id", sa.Integer, sa.ForeignKey("sites.id"), nullable=False),
        sa.Column("cohort", sa.Text, nullable=False),
        sa.Column("measure", sa.Text, nullable=False),
        sa.Column("version", sa.Text, nullable=False),
        sa.UniqueConstraint(
            "site_id", "cohort", "measure", name="uq_intraday_series_site_id_cohort_measure"
        ),
    )
    op.create_table(
        "intraday_log",
        sa.Column("entry_id", sa.Integer, sa.ForeignKey("ledger_entries.id"), primary_key=True),
        sa.Column("period", sa.Integer, primary_key=True, index=True),
        sa.Column("payload", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "intraday_readings",
        sa.Column("series_id", sa.Integer, sa.ForeignKey("intraday_series.id"), primary_key=True),
        sa.Column("period", sa.Integer, primary_key=True),
        sa.Column("payload", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "intraday_forecasts",
        sa.Column("origin_minute", sa.Integer, primary_key=True),
        sa.Column("site_id", sa.Integer, sa.ForeignKey("sites.id"), primary_key=True),
        sa.Column("payload", sa.LargeBinary, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "ward_reports",
        sa.Column("entry_id", sa.Integer, sa.ForeignKey("ledger_entries.id"), primary_key=True),
        sa.Column("site_id", sa.Integer, sa.ForeignKey("sites.id"), nullable=False),
        sa.Column("reported_at", sa.DateTime(timezone=True), nullable=False, index=True),
        sa.Column("occupied", sa.Integer, nullable=False),
        sa.Column("confirmed_discharges", sa.Integer),
        sa.Column("possible_discharges", sa.Integer),
        sa.Column("expected_admissions", sa.Integer),
    )
    op.create_table(
        "checkpoints",
        sa.Column("entry_id", sa.Integer, sa.ForeignKey("ledger_entries.id"), primary_key=True),
        sa.Column("site_id", sa.Integer, sa.ForeignKey("sites.id"), nullable=False),
        sa.Column("hours", sa.JSON, nullable=False),
    )
    op.add_column(
        "recipients",
        sa.Column("hourly_alerts", sa.Boolean, nullable=False, server_default=sa.false()),
    )
