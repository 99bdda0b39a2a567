"""Capacity, unit changes and scenarios."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "capacity",
        sa.Column("site_id", sa.Integer(), nullable=False),
        sa.Column("cohort", sa.Text(), nullable=False),
        sa.Column("measure", sa.Text(), nullable=False),
        sa.Column("from_day", sa.Date(), nullable=False),
        sa.Column("staffed_beds", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["site_id"], ["sites.id"], name=op.f("fk_capacity_site_id")),
        sa.PrimaryKeyConstraint(
            "site_id", "cohort", "measure", "from_day", name=op.f("pk_capacity")
        ),
    )
    op.create_table(
        "nurse_ratios",
        sa.Column("site_id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("patients_per_nurse", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["site_id"], ["sites.id"], name=op.f("fk_nurse_ratios_site_id")),
        sa.PrimaryKeyConstraint("site_id", name=op.f("pk_nurse_ratios")),
    )
    op.create_table(
        "plan_stamp",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("stamp", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_plan_stamp")),
    )
    op.create_table(
        "pool_members",
        sa.Column("site_id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("pool", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["site_id"], ["sites.id"], name=op.f("fk_pool_members_site_id")),
        sa.PrimaryKeyConstraint("site_id", name=op.f("pk_pool_members")),
    )
    op.create_table(
        "scenarios",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("site_id", sa.Integer(), nullable=False),
        sa.Column("cohort", sa.Text(), nullable=False),
        sa.Column("measure", sa.Text(), nullable=False),
        sa.Column("changes", sa.JSON(), nullable=False),
        sa.Column("saved_by", sa.Text(), nullable=False),
        sa.Column("saved_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(["site_id"], ["sites.id"], name=op.f("fk_scenarios_site_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_scenarios")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "thresholds",
        sa.Column("site_id", sa.Integer(), nullable=False),
        sa.Column("measure", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("percent", sa.Double(), nullable=True),
        sa.Column("patients", sa.Integer(), nullable=True),
        sa.ForeignKeyConstraint(["site_id"], ["sites.id"], name=op.f("fk_thresholds_site_id")),
        sa.PrimaryKeyConstraint("site_id", "measure", "name", name=op.f("pk_thresholds")),
    )
    op.create_table(
        "unit_changes",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("site_id", sa.Integer(), nullable=False),
        sa.Column("day", sa.Date(), nullable=False),
        sa.Column("description", sa.Text(), nullable=False),
        sa.Column("is_break", sa.Boolean(), nullable=False),
        sa.Column("new_name", sa.Text(), nullable=True),
        sa.Column("new_parent_id", sa.Integer(), nullable=True),
        sa.ForeignKeyConstraint(
            ["new_parent_id"], ["sites.id"], name=op.f("fk_unit_changes_new_parent_id")
        ),
        sa.ForeignKeyConstraint(["site_id"], ["sites.id"], name=op.f("fk_unit_changes_site_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_unit_changes")),
    )
