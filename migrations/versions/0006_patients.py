"""Patients' stays."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "bookings",
        sa.Column("site_id", sa.Integer(), nullable=False),
        sa.Column("unit_id", sa.Integer(), nullable=False),
        sa.Column("date", sa.BigInteger(), nullable=False),
        sa.Column("booked", sa.Double(), nullable=False),
        sa.Column("known_on", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(["site_id"], ["sites.id"], name=op.f("fk_bookings_site_id")),
        sa.ForeignKeyConstraint(["unit_id"], ["sites.id"], name=op.f("fk_bookings_unit_id")),
    )
    op.create_index(op.f("ix_bookings_site_id"), "bookings", ["site_id"], unique=False)
    op.create_table(
        "movements",
        sa.Column("site_id", sa.Integer(), nullable=False),
        sa.Column("unit_id", sa.Integer(), nullable=False),
        sa.Column("stay", sa.Text(), nullable=False),
        sa.Column("patient", sa.Text(), nullable=False),
        sa.Column("cohort", sa.Text(), nullable=False),
        sa.Column("utc", sa.Boolean(), nullable=False),
        sa.Column("icu", sa.Boolean(), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("time", sa.BigInteger(), nullable=True),
        sa.Column("sent", sa.BigInteger(), nullable=True),
        sa.ForeignKeyConstraint(["site_id"], ["sites.id"], name=op.f("fk_movements_site_id")),
        sa.ForeignKeyConstraint(["unit_id"], ["sites.id"], name=op.f("fk_movements_unit_id")),
    )
    op.create_index(op.f("ix_movements_site_id"), "movements", ["site_id"], unique=False)
    op.create_index(op.f("ix_movements_stay"), "movements", ["stay"], unique=False)
    op.create_table(
        "patient_evaluations",
        sa.Column("site_id", sa.Integer(), nullable=False),
        sa.Column("cohort", sa.Text(), nullable=False),
        sa.Column("retraining", sa.Text(), nullable=False),
        sa.Column("split", sa.Date(), nullable=True),
        sa.Column("requested_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("finished_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("error", sa.Text(), nullable=True),
        sa.Column("result", sa.JSON(none_as_null=True), nullable=True),
        sa.ForeignKeyConstraint(
            ["site_id"], ["sites.id"], name=op.f("fk_patient_evaluations_site_id")
        ),
        sa.PrimaryKeyConstraint(
            "site_id", "cohort", "retraining", name=op.f("pk_patient_evaluations")
        ),
    )
    op.create_table(
        "patient_events",
        sa.Column("patient", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("time", sa.BigInteger(), nullable=True),
        sa.Column("utc", sa.Boolean(), nullable=False),
        sa.Column("value", sa.Double(), nullable=True),
        sa.Column("loaded_on", sa.Date(), nullable=False),
    )
    op.create_index(op.f("ix_patient_events_patient"), "patient_events", ["patient"], unique=False)
    op.create_table(
        "stay_sites",
        sa.Column("site_id", sa.Integer(), nullable=False),
        sa.Column("newest", sa.Date(), nullable=False),
        sa.Column("loaded_on", sa.Date(), nullable=False),
        sa.Column("clock", sa.Text(), nullable=False),
        sa.Column("cohorts", sa.JSON(), nullable=False),
        sa.Column("kept_from", sa.Date(), nullable=True),
        sa.ForeignKeyConstraint(["site_id"], ["sites.id"], name=op.f("fk_stay_sites_site_id")),
        sa.PrimaryKeyConstraint("site_id", name=op.f("pk_stay_sites")),
    )
    op.create_table(
        "stays",
        sa.Column("site_id", sa.Integer(), nullable=False),
        sa.Column("unit_id", sa.Integer(), nullable=False),
        sa.Column("stay", sa.Text(), nullable=False),
        sa.Column("patient", sa.Text(), nullable=False),
        sa.Column("cohort", sa.Text(), nullable=False),
        sa.Column("utc", sa.Boolean(), nullable=False),
        sa.Column("icu", sa.Boolean(), nullable=False),
        sa.Column("start", sa.BigInteger(), nullable=False),
        sa.Column("end", sa.BigInteger(), nullable=True),
        sa.Column("ventilated", sa.Boolean(), nullable=False),
        sa.Column("age", sa.Double(), nullable=True),
        sa.Column("female", sa.Double(), nullable=True),
        sa.Column("bmi", sa.Double(), nullable=True),
        sa.Column("smoker", sa.Double(), nullable=True),
        sa.Column("emergency", sa.Double(), nullable=True),
        sa.Column("diabetes", sa.Double(), nullable=True),
        sa.Column("hypertension", sa.Double(), nullable=True),
        sa.Column("kidney_disease", sa.Double(), nullable=True),
        sa.ForeignKeyConstraint(["site_id"], ["sites.id"], name=op.f("fk_stays_site_id")),
        sa.ForeignKeyConstraint(["unit_id"], ["sites.id"], name=op.f("fk_stays_unit_id")),
    )
    op.create_index(op.f("ix_stays_site_id"), "stays", ["site_id"], unique=False)
    op.create_index(op.f("ix_stays_stay"), "stays", ["stay"], unique=False)
