"""Publishers' own files, unedited."""

import io
import zipfile

import pandas as pd
import pytest

from app.core.errors import InputError
from app.sources.files import ColumnMapping, limits, read_observations, table_parser
from tests.sources.files.samples import read_sample, read_values
from tests.support.shared_data import SHARED, needs_shared

HHS_ADMISSIONS = "columns.previous_day_admission_{}_covid_confirmed=+admissions"
IGNORE_OTHER_COLUMNS = "other_columns=ignore"
RAW_FILES = {
    "atrium/raw/*.csv": ["site=Atrium Health"],
    "california_counties/raw/*": [
        "columns.county=site",
        "columns.hospitalized_covid_confirmed_patients=census",
        "columns.icu_covid_confirmed_patients=icu",
    ],
    "ed_arrivals/raw/*": ["columns.n_attendance=ed_visits", "repeats=sum", "site=UK ED h2"],
    "germany_states_icu/raw/*": [
        "columns.bundesland_name=site",
        "columns.faelle_covid_aktuell=icu",
        "where.behandlungsgruppe=Erwachsene",
    ],
    "italy_regions/raw/*": [
        "columns.denominazione_regione=site",
        "columns.totale_ospedalizzati=census",
        "columns.terapia_intensiva=icu",
    ],
    "montreal_ed/raw/*": ["columns.Nombre inscriptions=ed_visits"],
    "nyc_boroughs/raw/*": [
        "columns.BX_HOSPITALIZED_COUNT=Bronx / admissions",
        IGNORE_OTHER_COLUMNS,
    ],
    "spain_regions/raw/*": ["site=ES"],
    "us_national_ctp/raw/*": [],
    "us_states_ctp/raw/*": ["columns.state=site"],
    "us_states_hhs/raw/*": [
        "columns.state=site",
        *map(HHS_ADMISSIONS.format, ("adult", "pediatric")),
        "columns.staffed_icu_adult_patients_confirmed_covid=icu",
        "columns.inpatient_beds_used=census_all_cause",
        "shift_days=-1",
        "shifted=admissions",
    ],
    "argo_flu_weekly/raw/*": ["columns.strep throat=search_strep_throat"],
}


@needs_shared
@pytest.mark.parametrize("pattern", RAW_FILES)
def test_raw_files_match_their_normalized_copies(pattern):
    mapping = ColumnMapping.from_options(RAW_FILES[pattern])
    rows = read_observations(sorted((SHARED / "data").glob(pattern)), mapping=mapping)
    directory = SHARED / "data" / pattern.split("/")[0]
    expected = pd.read_csv(
        directory / "observations.csv.gz", parse_dates=["date"], dtype={"site": str}
    )
    key = ["measure", "date"] + (["site"] if set(rows["site"]) != {"Hospital"} else [])
    merged = rows.merge(expected, on=key)
    assert len(merged) >= 40
    # The COVID Tracking Project revised some days between its raw copy and its tidied one.
    min_match_fraction = 0.98 if pattern.startswith("us_states_ctp") else 1
    assert (merged["value_x"] == merged["value_y"]).mean() >= min_match_fraction


def test_classic_trends_weeks_are_dated_by_their_last_day():
    text = 'Catégorie : Toutes\n\nSemaine,fièvre: (France),"""toux sèche"": (France)"\n'
    text += "2026-11-01,41,<\xa01\n2026-11-08,0,3\n"
    assert read_values(text, "multiTimeline.csv") == {
        ("Hospital", "search_fièvre", "2026-11-07"): 41,
        ("Hospital", "search_fièvre", "2026-11-14"): 0,
        ("Hospital", "search_toux_sèche", "2026-11-07"): 0.5,
        ("Hospital", "search_toux_sèche", "2026-11-14"): 3,
    }


def test_a_newer_trends_export_is_a_search_whatever_its_term():
    text = '"Time","census"\n"2026-02-01",41\n"2026-02-02",43\n'
    actual = read_values(text, "time_series_US_20260201-0000_20260301-0900.csv")
    assert list(actual) == [("Hospital", "search_census", f"2026-02-0{day}") for day in (1, 2)]


GOOGLE = (
    "country_region_code,country_region,sub_region_1,sub_region_2,census_fips_code,date,"
    + ",".join(
        f"{category}_percent_change_from_baseline"
        for category in [
            "retail_and_recreation",
            "grocery_and_pharmacy",
            "parks",
            "transit_stations",
            "workplaces",
            "residential",
        ]
    )
    + "\nNA,Namibia,,,,2020-04-01,-1,,,,,\nUS,United States,,,,2020-04-01,-2,,,,,"
    "\nUS,United States,Alabama,,,2020-04-01,-3,,,,,"
    "\nUS,United States,Alabama,Autauga County,1001,2020-04-01,-4,,,,,\n"
)


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ({"country_region_code": "NA"}, -1),
        ({"country_region_code": "US"}, -2),
        ({"sub_region_1": "Alabama"}, -3),
        ({"census_fips_code": "01001"}, -4),
    ],
)
def test_google_mobility_filter_excludes_subregions(where, expected):
    assert read_values(GOOGLE, where=where) == {
        ("Hospital", "mobility_retail", "2020-04-01"): expected
    }


def test_an_archive_past_the_limits_is_streamed_when_rows_are_chosen(monkeypatch):
    archive = GOOGLE + "FR,France,,,,2020-04-01,9,9,9,9,9,9\n" * 60_000
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", len(archive) // 2)
    monkeypatch.setattr(table_parser, "CELLS_PER_CHUNK", 100_000)
    with pytest.raises(InputError, match="too large"):
        read_sample(archive)
    assert list(read_values(archive, where={"country_region_code": "US"}).values()) == [-2]


def test_apple_mobility_has_its_days_across_and_repeats_county_names():
    text = (
        "geo_type,region,transportation_type,alternative_name,sub-region,country,1/12/2020,1/13/2020"
        "\ncounty,Mecklenburg County,driving,,North Carolina,United States,100.0,"
        "\ncounty,Mecklenburg County,driving,,Virginia,United States,100.0,90\n"
    )
    with pytest.raises(InputError, match="differ in “sub-region”"):
        read_sample(text.replace("100.0,\n", "100.0,80\n"), where={"region": "Mecklenburg County"})
    actual = read_values(
        text, where={"region": "Mecklenburg County", "sub-region": "North Carolina"}
    )
    assert actual == {("Hospital", "mobility_driving_index", "2020-01-12"): 100}


def test_facebook_mobility_is_read_from_its_zip():
    text = (
        "ds|country|polygon_source|polygon_id|polygon_name|all_day_bing_tiles_visited_relative_change"
        "|all_day_ratio_single_tile_users|baseline_name|baseline_type\n"
        "2020-04-01|USA|FIPS|37119|Mecklenburg|-0.38|0.31|full_february|DAY_OF_WEEK\n"
        "2020-04-01|AGO|GADM|AGO.10.10_1|NA|-0.1|0.2|full_february|DAY_OF_WEEK\n"
    )
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("README.txt", "Movement Range Maps")
        archive.writestr("movement-range-2022-05-22.txt", text.replace("|", "\t"))
    assert list(read_values(buffer.getvalue(), where={"polygon_id": "37119"}).values()) == [
        -0.38,
        0.31,
    ]
