"""Action options, adopted plans, rosters and agency rates."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.create_table(
        "action_options",
        *_build_entry_columns(),
        sa.Column("position", sa.Integer(), primary_key=True),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("target_id", sa.Integer(), sa.ForeignKey("sites.id")),
        sa.Column("daily_limit", sa.Integer(), nullable=False),
        sa.Column("lead_days", sa.Integer(), nullable=False),
        sa.Column("unit_cost", sa.Double(), nullable=False),
        sa.Column("stay_nights", sa.Double()),
    )
    op.create_table(
        "adopted_plans",
        *_build_entry_columns(),
        sa.Column("cohort", sa.Text(), nullable=False),
        sa.Column("adopted_on", sa.Date(), nullable=False),
        sa.Column("last_day", sa.Date(), nullable=False),
        sa.Column("actions", sa.JSON(), nullable=False),
        sa.Column("outcome", sa.JSON(), nullable=False),
        sa.Column("forecasts", sa.JSON(), nullable=False),
    )
    op.create_table(
        "rosters",
        *_build_entry_columns(),
        sa.Column("day", sa.Date(), primary_key=True),
        sa.Column("shift", sa.Text(), primary_key=True),
        sa.Column("rostered", sa.Double()),
    )
    op.create_index("ix_rosters_day", "rosters", ["day"])
    op.create_table("agency_rates", *_build_entry_columns(), sa.Column("shift_cost", sa.Double()))


def _build_entry_columns() -> list[sa.Column]:
    return [
        sa.Column("entry_id", sa.Integer(), sa.ForeignKey("ledger_entries.id"), primary_key=True),
        sa.Column("site_id", sa.Integer(), sa.ForeignKey("sites.id"), primary_key=True),
    ]
