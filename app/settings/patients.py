"""How patient records are used."""

from pydantic import BaseModel, Field


class PatientSettings(BaseModel):
    patient_retention_days: int = Field(
        1095,
        ge=90,
        le=36_500,
        description="How long stays and patient records are kept after discharge. "
        "The daily counts made from them are kept.",
    )
