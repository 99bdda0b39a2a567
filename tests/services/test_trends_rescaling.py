import pandas as pd
import pytest

from app.core.errors import InputError
from app.services.ingestion.importer import import_data
from app.sources.files import read_file
from app.store.ledger.entries import Provenance
from app.store.observations.observations import read_observations
from app.store.observations.series import list_series

WINTER_VALUES = [10, 20, 30, 40, 50, 50, 40, 80, 100, 200]


@pytest.fixture
def backend():
    return "sqlite"


def make_trends_export(first, last, step="7D", partial=None):
    """Return WINTER_VALUES[first:last] as a parsed Google Trends export, normalized to a peak of
    100.
    """
    days = pd.date_range("2026-01-04", periods=len(WINTER_VALUES), freq=step)[first:last]
    values = WINTER_VALUES[first:last]
    values[-1] = partial or values[-1]
    rows = "".join(
        f"{day:%F},{100 * value / max(values):.0f}\n"
        for day, value in zip(days, values, strict=True)
    )
    text = f"Category: All categories\n\nWeek,fever: (North Carolina)\n{rows}"
    return read_file(text.encode(), "multiTimeline.csv")


@pytest.fixture
def load(connection, settings):
    return lambda *parsed_files: import_data(
        connection, settings, list(parsed_files), Provenance("test", "test")
    )


@pytest.mark.parametrize("together", [False, True])
def test_export_with_a_new_peak_is_rescaled_to_stored_values(connection, load, together):
    first, second = make_trends_export(0, 7, partial=5), make_trends_export(2, 10)
    if together:
        load(first, second)
    else:
        load(first)
        load(second)
    values = read_observations(connection, list_series(connection))["value"]
    assert values.tolist() == [2 * value for value in WINTER_VALUES]
    assert load(second).series == []
    assert load(first).series == []


@pytest.mark.parametrize(
    ("other", "cause"), [((6, 10), "shares too little"), ((0, 10, "D"), "by day")]
)
def test_export_that_cannot_be_linked_is_rejected(load, other, cause):
    load(make_trends_export(0, 6))
    with pytest.raises(InputError, match=cause):
        load(make_trends_export(*other))
