"""Registry of source kinds. To add one, write its module here and list it in `_SOURCE_KINDS`."""

from app.sources.kinds.cdc_emergency import CdcEmergency
from app.sources.kinds.cdc_hospitals import CdcHospitals
from app.sources.kinds.cdc_wastewater import CdcWastewater
from app.sources.kinds.delphi import Delphi
from app.sources.kinds.fhir import Fhir
from app.sources.kinds.folder import Folder
from app.sources.kinds.google_trends import GoogleTrends
from app.sources.kinds.health_bot import HealthBot
from app.sources.kinds.health_trends import HealthTrends
from app.sources.kinds.https_file import HttpsFile
from app.sources.kinds.open_meteo import OpenMeteo
from app.sources.kinds.sql import Sql
from app.sources.kinds.wikipedia import Wikipedia
from app.sources.source import Source

# The keys are stored in the database and appear in the API, so they must never change.
_SOURCE_KINDS: dict[str, type[Source]] = {
    "cdc-emergency": CdcEmergency,
    "cdc-hospitals": CdcHospitals,
    "cdc-wastewater": CdcWastewater,
    "delphi": Delphi,
    "fhir": Fhir,
    "folder": Folder,
    "google-trends": GoogleTrends,
    "health-bot": HealthBot,
    "health-trends": HealthTrends,
    "https-file": HttpsFile,
    "open-meteo": OpenMeteo,
    "sql": Sql,
    "wikipedia": Wikipedia,
}


def get_source_kinds() -> dict[str, type[Source]]:
    """Return the source classes by stored kind name."""
    return _SOURCE_KINDS
