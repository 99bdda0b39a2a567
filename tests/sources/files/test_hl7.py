import random

import pytest

from app.core.errors import InputError
from app.patients.movements import get_current_stays
from tests.sources.files.samples import make_adt_message, read_sample, to_tuples
from tests.support.shared_data import SHARED, needs_shared

ADMIT, MOVE = make_adt_message("A01", "010800"), make_adt_message("A02", "020900", unit="ICU")
LEAVE = make_adt_message("A03", "031000", unit="ICU")
WARD, OPEN_WARD = ("4W", "12-01 08:00", "12-02 09:00"), ("4W", "12-01 08:00", "")

SCENARIOS = {
    "a transfer": ([ADMIT, MOVE, LEAVE], [WARD, ("ICU", "12-02 09:00", "12-03 10:00")]),
    "still in": ([ADMIT], [OPEN_WARD]),
    "admission cancelled": ([ADMIT, make_adt_message("A11", "010800", sent="011200")], []),
    "transfer cancelled": (
        [ADMIT, MOVE, make_adt_message("A12", "020900", sent="021000")],
        [OPEN_WARD],
    ),
    "discharge cancelled": (
        [ADMIT, LEAVE, make_adt_message("A13", "031000", sent="031100")],
        [OPEN_WARD],
    ),
    "emergency visit only": (
        [make_adt_message(event, "010700", kind="E") for event in ("A04", "A03")],
        [],
    ),
    "admitted from emergency": (
        [make_adt_message("A04", "010100", kind="E"), make_adt_message("A06", "010800")],
        [OPEN_WARD],
    ),
    "made an outpatient": (
        [
            ADMIT,
            make_adt_message("A07", "020900", kind="O"),
            make_adt_message("A03", "031000", kind="O"),
        ],
        [WARD],
    ),
    "made an outpatient by an update": (
        [
            ADMIT,
            make_adt_message("A08", "011200", kind="O"),
            make_adt_message("A03", "020900", kind="O"),
        ],
        [WARD],
    ),
    "admitted after an outpatient visit": (
        [make_adt_message("A03", "010700", kind="O"), ADMIT],
        [OPEN_WARD],
    ),
    "an update admits nobody": ([make_adt_message("A08", "020900", pv1={44: "202612010800"})], []),
    "an update corrects the discharge": (
        [ADMIT, LEAVE, make_adt_message("A08", "041200", pv1={45: "202612020900"})],
        [WARD],
    ),
    "an update corrects the admission": (
        [
            make_adt_message("A01", "011800"),
            make_adt_message("A08", "020900", pv1={44: "202612010800"}),
        ],
        [OPEN_WARD],
    ),
    "inpatient again after a day of observation": (
        [ADMIT, make_adt_message("A07", "020900", kind="O"), make_adt_message("A06", "031000")],
        [WARD, ("4W", "12-03 10:00", "")],
    ),
    "admitted before the feed began": (
        [make_adt_message("A02", "020900", unit="ICU", pv1={6: "4W", 44: "202612010800"})],
        [WARD, ("ICU", "12-02 09:00", "")],
    ),
}


def read_spells(text, **mapping):
    stays = get_current_stays(read_sample(text, "adt.hl7", **mapping).records)
    return sorted(to_tuples(stays, "unit", "start", "end"), key=lambda spell: spell[1])


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_repeats_order_and_framing_change_nothing(scenario):
    messages, expected = SCENARIOS[scenario]
    assert read_spells("".join(messages)) == expected
    shuffled = random.Random(scenario).sample(messages * 2, 2 * len(messages))
    framed = "".join(f"\x0b{message}\x1c\r" for message in shuffled).replace("\r", "\r\n")
    assert read_spells(framed) == expected


def test_a_cancellation_sent_again_later_cancels_only_once():
    cancel = make_adt_message("A12", "021500", sent="021600")
    resent = cancel.replace("202612021600||ADT", "202612021700||ADT")
    text = ADMIT + MOVE + make_adt_message("A02", "021500", unit="5E") + cancel + resent
    assert [unit for unit, _, _ in read_spells(text)] == ["4W", "ICU"]


def test_a_swap_of_beds_moves_both_patients():
    second = "".join(make_adt_message("A17", "020900", "V2", "4W").splitlines(keepends=True)[2:])
    moves = read_sample(make_adt_message("A17", "020900", unit="ICU") + second).records.movements
    assert to_tuples(moves, "stay", "unit") == [("GEN|V1", "ICU"), ("GEN|V2", "4W")]


def test_offsets_delimiters_escapes_and_local_names():
    text = make_adt_message("A01", "010800-0500", unit="A\\T\\E", kind="OBS").replace("|", "#")
    mapping = {"classes": ["OBS"], "names": {"GEN": "North"}, "icu_units": ["A&E"]}
    records = read_sample(text, **mapping).records
    moves = to_tuples(records.movements, "site", "unit", "time", "utc", "icu")
    assert moves[:1] == [("North", "A&E", "12-01 13:00", True, True)]
    assert to_tuples(records.events, "name", "value") == [("female", 1), ("birth_year", 1950)]


def test_a_discharge_that_names_no_facility_still_ends_the_stay():
    admit = make_adt_message("A01", "010800", pv1={3: "4W^1^A^East"})
    assert read_spells(admit + LEAVE, site="North") == [("East / 4W", "12-01 08:00", "12-03 10:00")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ADMIT + make_adt_message("A01", "329999"), "message 2: MSH-7 is not a date and time"),
        (make_adt_message("A01", "010800", visit=""), "message 1: .*no visit number"),
        (f"BHS|^~\\&\r{ADMIT}BTS|2\r", "has 2 messages, but it has 1"),
        (f"BHS|^~\\&\r{ADMIT}", "cut short"),
        (ADMIT + ADMIT.replace("GEN", "OTHER"), "several facilities"),
    ],
)
def test_malformed_file_is_rejected_without_quoting_content(text, message):
    with pytest.raises(InputError, match=message) as error:
        read_sample(text, site="North")
    assert "Doe" not in str(error.value) and "MRN" not in str(error.value)


@needs_shared
def test_recorded_messages():
    data = (SHARED / "formats/samples/hl7v2/simhospital_A01_x10.hl7").read_bytes()
    assert len(read_spells(data)) == 10
