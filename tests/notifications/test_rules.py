from hypothesis import given, settings
from hypothesis import strategies as st

from app.notifications.alert_rules import AlertLevel, BedStatus, FeedStatus, compute_transitions


def make_bed_status(probability, beds_short=0, stale=False):
    return BedStatus(AlertLevel(probability, beds_short), stale)


def collect_transitions(*statuses):
    notified_levels, changes = {}, []
    for status in statuses:
        transitions, notified_levels = compute_transitions(notified_levels, {"ward": status}, 0.3)
        changes.append(transitions.get("ward"))
    return changes


def test_alert_is_raised_once_at_threshold():
    assert collect_transitions(
        make_bed_status(0.29), make_bed_status(0.3), make_bed_status(0.3), make_bed_status(0.45)
    ) == [None, "raised", None, None]


def test_hysteresis_suppresses_repeated_alerts():
    probabilities = [0.32, 0.25, 0.33, 0.2, 0.35, 0.14, 0.2]
    assert collect_transitions(*map(make_bed_status, probabilities)) == [
        "raised",
        None,
        None,
        None,
        None,
        "cleared",
        None,
    ]


def test_worsening_is_relative_to_highest_notified_level():
    probabilities = [0.3, 0.45, 0.6, 0.3, 0.7, 0.9]
    assert collect_transitions(*map(make_bed_status, probabilities)) == [
        "raised",
        None,
        "worsened",
        None,
        None,
        "worsened",
    ]


def test_a_certain_shortage_worsens_by_beds():
    levels = [make_bed_status(1, beds_short) for beds_short in (2, 4, 5, 20, 24, 30)]
    assert collect_transitions(*levels) == [
        "raised",
        None,
        "worsened",
        "worsened",
        None,
        "worsened",
    ]


def test_stale_data_can_raise_an_alert_but_never_clears_one():
    days = [
        make_bed_status(0.5, stale=True),
        make_bed_status(0, stale=True),
        BedStatus(None, True),
        make_bed_status(0),
    ]
    assert collect_transitions(*days) == ["raised", None, None, "cleared"]


def test_a_feed_is_reported_once_when_it_stops_and_once_when_it_is_back():
    days = [
        FeedStatus.AWAITED,
        FeedStatus.FRESH,
        FeedStatus.STALE,
        FeedStatus.AWAITED,
        FeedStatus.STALE,
        FeedStatus.FRESH,
        FeedStatus.FRESH,
    ]
    assert collect_transitions(*days) == [None, None, "stale", None, None, "resumed", None]


def test_absent_subject_is_dropped_unless_a_feed_is_stale():
    notified_levels = {"pool": AlertLevel(0.9, 2)}
    assert compute_transitions(notified_levels, {"feed": FeedStatus.FRESH}, 0.3) == ({}, {})
    assert "pool" in compute_transitions(notified_levels, {"feed": FeedStatus.STALE}, 0.3)[1]


status_strategy = st.builds(make_bed_status, st.floats(0, 1), st.integers(0, 50), st.booleans())


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(status_strategy, max_size=12))
def test_transitions_are_idempotent_and_every_risk_has_an_open_alert(statuses):
    notified_levels = {}
    for status in statuses:
        _, notified_levels = compute_transitions(notified_levels, {"ward": status}, 0.3)
        assert compute_transitions(notified_levels, {"ward": status}, 0.3) == ({}, notified_levels)
        assert "ward" in notified_levels or status.level.probability < 0.3
