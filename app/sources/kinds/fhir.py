"""FHIR R4 Bulk Data: a group's encounters, and after the first pull only what has changed."""

import io
import re
from contextlib import suppress
from datetime import timedelta
from typing import Annotated, Any, Literal
from urllib.parse import quote

from pydantic import Field

from app.core.series_key import ALL_PATIENTS
from app.sources.errors import SourceError
from app.sources.fields import Cohort, Line, LongSecret, PullMinutes, SiteName, Url
from app.sources.files import ColumnMapping, ParsedFile
from app.sources.files.records.fhir import FhirExport
from app.sources.http.response import MEGABYTE, HttpResponse
from app.sources.smart import SmartClient
from app.sources.source import PullContext, Source, SourceBatch, SourceBatches

STAY_TYPES = ("Encounter", "Location")
RECORD_TYPES = ("Patient", "Condition", "MedicationRequest", "Observation", "Procedure")
MAX_FILE_BYTES = 1000 * MEGABYTE
POLL_SECONDS = 30

_FHIR_JSON = {"Accept": "application/fhir+json"}
_MISSING_STATUS_CODES = (404, 410)
_ERROR_SEVERITY_PATTERN = re.compile(rb'"severity"\s*:\s*"(error|fatal)"')
_TRANSIENT_ISSUE_CODES = {
    "transient",
    "lock-error",
    "no-store",
    "timeout",
    "incomplete",
    "throttled",
}


class Fhir(Source):
    """Stays from an EHR's bulk export. Test only signs in, as some allow one export a day."""

    title = "FHIR Bulk Data"
    time_limit_seconds = 1800

    site: SiteName
    address: Url = Field(title="FHIR base address")
    group: Line = Field(title="Group ID", description="The Group that holds your inpatients.")
    client_id: Line = Field(title="Client ID")
    key_id: Line = Field(title="Key ID", description="The kid of the public key you registered.")
    private_key: LongSecret = Field(description="RSA or P-384, in PEM.")
    permission: Literal["rs", "read"] = Field("rs", description="Older servers know only “read”.")
    cohort: Cohort = ALL_PATIENTS
    patient_records: bool = Field(
        False, description="Also fetch ages, diagnoses, medicines, results and ventilation."
    )
    incremental: bool = Field(True, description="Turn off for a server that refuses _since.")
    mapping: Annotated[list[Line], Field(max_length=500)] = Field(
        [], description="One to a line, such as names.4W=Ward 4, icu_units=CTU or classes=IMP."
    )
    pull_minutes: PullMinutes = None

    def get_pull_interval(self) -> timedelta | None:
        return timedelta(minutes=self.pull_minutes) if self.pull_minutes else None

    def pull_batches(self, context: PullContext) -> SourceBatches:
        mapping = ColumnMapping.from_lines(self.mapping).merge_fields(
            site=self.site, cohort=self.cohort
        )
        types = STAY_TYPES + (RECORD_TYPES if self.patient_records else ())
        client = SmartClient(
            context.http_client,
            self.address.rstrip("/"),
            self.client_id,
            self.key_id,
            self.private_key.get_secret_value(),
            scope=" ".join(f"system/{kind}.{self.permission}" for kind in types),
        )
        if context.preview:
            client.get_credentials()
            notes = ["Signed in. The first export starts when the source is saved."]
            yield SourceBatch(ParsedFile("stays", mapping, notes))
            return
        since = context.cursor.get("since")
        status_url = context.cursor.get("job") or self._start_export(client, types, since)
        # An export can outlast a pull. The next one then waits for it instead of starting anew.
        yield SourceBatch(None, {"since": since, "job": status_url})
        export = FhirExport(mapping)
        try:
            transaction_time = _download_export(client, _poll_manifest(client, status_url), export)
        except _ExportFailedError:
            yield SourceBatch(None, {"since": since})
            _delete_export(client, status_url)
            raise
        _look_up_locations(client, export)
        notes = []
        yield SourceBatch(
            ParsedFile.from_records(
                export.build_records(notes, bool(since and self.incremental)), mapping, notes
            ),
            {"since": transaction_time},
        )
        _delete_export(client, status_url)

    def _start_export(self, client: SmartClient, types: tuple[str, ...], since: str | None) -> str:
        changes = {"_since": since} if since and self.incremental else {}
        response = client.http_client.get(
            f"{client.base_url}/Group/{quote(self.group, safe='')}/$export",
            params={"_type": ",".join(types)} | changes,
            headers=_FHIR_JSON | {"Prefer": "respond-async"},
            credentials=client.get_credentials(),
            extract_reason=lambda outcome: ", ".join(_get_issue_codes(outcome)),
        )
        if response.status != 202 or "Content-Location" not in response.headers:
            raise SourceError("The server did not start an export. Does it offer Bulk Data?")
        return str(response.url.join(response.headers["Content-Location"]))


class _ExportFailedError(SourceError):
    """The export cannot be resumed; the next pull starts another."""


def _poll_manifest(client: SmartClient, status_url: str) -> Any:
    while True:
        response = client.http_client.get(
            status_url,
            headers={"Accept": "application/json"},
            credentials=client.get_credentials(),
            accept=(400, *_MISSING_STATUS_CODES, 422, 429, 500),
        )
        if response.status == 200:
            return response.json()
        codes = _get_issue_codes(_parse_outcome(response))
        if response.status not in (202, 429) and not _TRANSIENT_ISSUE_CODES.intersection(codes):
            reasons = ", ".join([str(response.status), *codes])
            raise _ExportFailedError(f"The export failed or has expired ({reasons}).")
        client.http_client.wait(max(response.retry_after or POLL_SECONDS, 1))


def _download_export(client: SmartClient, manifest: Any, export: FhirExport) -> str:
    """Reads the export's files, and returns the time up to which it is complete."""
    try:
        transaction_time, needs_token = (
            str(manifest["transactionTime"]),
            manifest["requiresAccessToken"],
        )
        outcomes, deleted, output = (
            [str(file["url"]) for key in keys for file in manifest.get(key) or []]
            for keys in (("error", "outcome"), ("deleted",), ("output",))
        )
    except LookupError, TypeError, AttributeError:
        raise _ExportFailedError(
            "The export's list of files is not a Bulk Data manifest."
        ) from None

    def fetch_lines(url: str) -> io.BytesIO:
        response = client.http_client.get(
            url,
            headers={"Accept": "application/fhir+ndjson"},
            credentials=client.get_credentials() if needs_token is True else None,
            accept=_MISSING_STATUS_CODES,
            max_bytes=MAX_FILE_BYTES,
        )
        if response.status in _MISSING_STATUS_CODES:
            raise _ExportFailedError("The export's files have expired.")
        return io.BytesIO(response.body)

    # Missing patients would read as a fall in demand, so a partial export is not loaded at all.
    if any(_ERROR_SEVERITY_PATTERN.search(line) for url in outcomes for line in fetch_lines(url)):
        raise _ExportFailedError("The server reports errors, so the export may lack patients.")
    for number, url in enumerate(deleted + output, 1):
        export.add_lines(fetch_lines(url), f"File {number} of the export")
    return transaction_time


def _look_up_locations(client: SmartClient, export: FhirExport) -> None:
    """An export of changes leaves out the beds and wards that have not changed."""
    requested_ids: set[str] = set()
    while missing_ids := export.find_unknown_locations() - requested_ids:
        for location_id in sorted(missing_ids):
            response = client.http_client.get(
                f"{client.base_url}/Location/{quote(location_id, safe='')}",
                headers=_FHIR_JSON,
                credentials=client.get_credentials(),
                accept=_MISSING_STATUS_CODES,
            )
            if response.status not in _MISSING_STATUS_CODES:
                export.add_lines([response.body], "A Location")
        requested_ids |= missing_ids


def _delete_export(client: SmartClient, status_url: str) -> None:
    """Lets the server delete its copy. It does so by itself in time, so failing is harmless."""
    with suppress(SourceError):
        client.http_client.request("DELETE", status_url, credentials=client.get_credentials())


def _parse_outcome(response: HttpResponse) -> Any:
    with suppress(SourceError):
        return response.json()


def _get_issue_codes(outcome: Any) -> list[str]:
    """Return only the codes: an OperationOutcome's free text may name a patient."""
    try:
        return sorted({str(issue["code"])[:30] for issue in outcome["issue"]})
    except LookupError, TypeError:
        return []
