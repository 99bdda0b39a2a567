"""Extracts features for each patient and day from the data known at that day's census."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from app.core.series_key import LEVEL_MEASURES
from app.patients.comorbidities import CONDITIONS
from app.patients.panel import Facts, Indices, Panel
from app.timeseries.calendar import to_weekdays
from app.timeseries.series import Floats, Ordinals

WEEKDAY_COLUMN = 0
"""Index of the weekday feature."""
MAX_MEASUREMENTS = 30
MAX_UNITS = 16
NEIGHBOURS = 100
SUMMARIES = ("latest", "mean", "slope", "count")
_STATES = dict(zip(LEVEL_MEASURES, ("in hospital", "in ICU", "on a ventilator"), strict=True))
_PATIENT_KEY_STRIDE = 2**22


@dataclass(frozen=True, eq=False)
class FeatureExtractor:
    """The feature set of a training panel, applied unchanged to later panels."""

    demographics: tuple[str, ...]
    measurements: tuple[str, ...]
    units: tuple[int, ...]
    bmi_by_sex: Mapping[bool, Any]

    @classmethod
    def from_panel(cls, panel: Panel) -> FeatureExtractor:
        counts = {name: len(facts.value) for name, facts in panel.measurements.items()}
        nights = np.bincount(panel.days.unit[panel.get_state_flags("census")])
        extractor = cls(
            tuple(sorted({"age" if name == "birth_year" else name for name in panel.traits})),
            tuple(sorted(counts, key=lambda name: -counts[name])[:MAX_MEASUREMENTS]),
            tuple(np.argsort(-nights, kind="stable")[:MAX_UNITS]) if len(nights) > 1 else (),
            {},
        )
        return replace(extractor, bmi_by_sex=extractor._fit_bmi_imputers(panel))

    def list_feature_names(self, panel: Panel) -> list[str]:
        return [name for name, _ in self._iterate_columns(panel, np.arange(0))]

    def extract_features(self, panel: Panel, rows: Indices) -> Floats:
        """A row of features for each of these rows of `panel.days`. What is unknown is 0."""
        width = 2 + 2 * len(_STATES) + len(self.units) + len(self.demographics)
        matrix = np.empty((width + len(SUMMARIES) * len(self.measurements), len(rows)), np.float32)
        for column, (_, values) in zip(matrix, self._iterate_columns(panel, rows), strict=True):
            column[:] = values
        return np.nan_to_num(matrix, copy=False).T

    def _iterate_columns(self, panel: Panel, rows: Indices) -> Iterator[tuple[str, np.ndarray]]:
        episode, day = panel.days.episode[rows], panel.days.day[rows]
        patient, entered = panel.episodes.patient[episode], panel.episodes.entered[episode]
        tested = panel.episodes.tested[episode]
        yield "weekday", to_weekdays(day)
        yield "days since positive test", np.where(tested <= day, day - tested, -1)
        for outcome, label in _STATES.items():
            state = panel.get_state_flags(outcome)
            nights = np.append(0, np.cumsum(state, dtype=np.int64))
            yield label, state[rows]
            yield f"days {label}", nights[rows + 1] - nights[rows - (day - entered)]
        for unit in self.units:
            yield f"in unit {panel.units[unit] or '(none)'}", panel.days.unit[rows] == unit
        demographics = self._get_demographics(panel, patient, day)
        self._impute_bmi(demographics)
        for name, values in demographics.items():
            yield name.replace("_", " ").replace("bmi", "BMI"), values
        for name in self.measurements:
            summaries = _summarize_measurements(panel.measurements[name], patient, entered - 1, day)
            for summary, values in zip(SUMMARIES, summaries, strict=True):
                yield f"{name.replace('_', ' ')}: {summary}", values

    def _get_demographics(self, panel: Panel, patient: Indices, day: Ordinals) -> dict[str, Floats]:
        demographics = {
            name: _get_latest_values(facts, patient, day) for name, facts in panel.traits.items()
        }
        if "birth_year" in demographics:
            age = np.floor(day / 365.2425 + 0.5) - demographics["birth_year"]
            demographics["age"] = np.where(
                np.isnan(demographics.get("age", np.nan)), age, demographics.get("age", 0)
            )
        return {name: demographics[name] for name in self.demographics}

    def _fit_bmi_imputers(self, panel: Panel) -> dict[bool, Any]:
        from sklearn.neighbors import KNeighborsRegressor

        if "bmi" not in self.demographics:
            return {}
        demographics = self._get_demographics(panel, panel.episodes.patient, panel.episodes.entered)
        neighbor_features, female = _build_neighbor_features(demographics)
        known = {sex: np.isfinite(demographics["bmi"]) & (female == sex) for sex in (False, True)}
        return {
            sex: KNeighborsRegressor(min(NEIGHBOURS, rows.sum()), algorithm="kd_tree").fit(
                neighbor_features[rows], demographics["bmi"][rows]
            )
            for sex, rows in known.items()
            if rows.any()
        }

    def _impute_bmi(self, demographics: dict[str, Floats]) -> None:
        for sex, neighbours in self.bmi_by_sex.items():
            neighbor_features, female = _build_neighbor_features(demographics)
            if (rows := np.isnan(demographics["bmi"]) & (female == sex)).any():
                keys = neighbor_features[rows] @ [1, 100, 10_000]
                _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
                demographics["bmi"][rows] = neighbours.predict(neighbor_features[rows][first])[
                    inverse
                ]


def _build_neighbor_features(demographics: Mapping[str, Floats]) -> tuple[Floats, np.ndarray]:
    """Age in decades, smoking and the number of conditions; and who is female."""
    zeros = np.zeros(len(demographics["bmi"]))
    known = {name: np.nan_to_num(values) for name, values in demographics.items()}
    conditions = sum((known[name] for name in CONDITIONS if name in known), zeros)
    columns = [known.get("age", zeros).round() / 10, known.get("smoker", zeros), conditions]
    return np.column_stack(columns), known.get("female", zeros) > 0


def _find_end_indices(facts: Facts, patient: Indices, day: Ordinals) -> Indices:
    """For each patient and day, the position just after their last fact by that day."""
    keys = facts.patient.astype(np.int64) * _PATIENT_KEY_STRIDE + facts.day
    return np.searchsorted(keys, patient.astype(np.int64) * _PATIENT_KEY_STRIDE + day, "right")


def _get_latest_values(facts: Facts, patient: Indices, day: Ordinals) -> Floats:
    last = _find_end_indices(facts, patient, day) - 1
    return np.where((last >= 0) & (facts.patient[last] == patient), facts.value[last], np.nan)


def _summarize_measurements(
    facts: Facts, patient: Indices, since: Ordinals, day: Ordinals
) -> list[Floats]:
    """The latest, mean, least-squares slope a day, and count, from differences of running sums."""
    first, after = (
        _find_end_indices(facts, patient, since - 1),
        _find_end_indices(facts, patient, day),
    )
    count = after - first
    # Counted from each patient's first value, so that the sums of squares stay precise.
    time = facts.time - facts.time[np.searchsorted(facts.patient, facts.patient)]

    def compute_window_mean(values: Floats) -> Floats:
        running = np.append(0, np.cumsum(values, dtype=float))
        return (running[after] - running[first]) / np.maximum(count, 1)

    mean_time, mean_value = compute_window_mean(time), compute_window_mean(facts.value)
    time_variance = compute_window_mean(time**2) - mean_time**2
    slope = (compute_window_mean(time * facts.value) - mean_time * mean_value) / np.where(
        time_variance > 1e-4, time_variance, np.inf
    )
    return [np.where(count > 0, facts.value[after - 1], 0), mean_value, slope, count]
