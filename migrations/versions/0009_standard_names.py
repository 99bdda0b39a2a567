"""Standard names for tables and columns."""

from alembic import op

revision = "0009"
down_revision = "0008"

TABLES = {
    "held_values": "quarantined_values",
    "memories": "validation_cache",
    "plan_stamp": "plan_version",
    "recipes": "derived_series",
    "turns": "trend_alerts",
}
COLUMNS = (
    ("plan_version", "stamp", "version"),
    ("recipients", "sealed", "encrypted_webhook"),
    ("series", "fitted_from", "input_digest"),
    ("sources", "sealed_secrets", "encrypted_secrets"),
    ("stay_sites", "kept_from", "retained_from"),
    ("trend_alerts", "found_on", "detected_on"),
)


def upgrade() -> None:
    for old_name, new_name in TABLES.items():
        op.rename_table(old_name, new_name)
    for table, old_name, new_name in COLUMNS:
        op.alter_column(table, old_name, new_column_name=new_name)
