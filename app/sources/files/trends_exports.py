"""Rescales a Google Trends export to match earlier ones, as each has its own peak of 100."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import pandas as pd

from app.core.errors import InputError
from app.core.series_key import SeriesKey
from app.sources.errors import SourceError
from app.sources.files.reader import ParsedFile
from app.sources.stitching import compute_scale_factor
from app.timeseries.archive import to_ordinals
from app.timeseries.series import infer_step

RESCALED_NOTE = (
    "Search interest was rescaled to match the earlier export, and only its new days were added."
)


def rescale_exports(
    parsed_files: list[ParsedFile],
    read_stored_values: Callable[[SeriesKey], pd.Series] | None = None,
) -> Iterator[ParsedFile]:
    """Yield `parsed_files`, with relative values restricted to their new days and rescaled."""
    values_by_key: dict[SeriesKey, pd.Series] = {}
    for parsed_file in parsed_files:
        if not parsed_file.relative:
            yield parsed_file
            continue
        parts, notes = [], list(parsed_file.notes)
        for labels, rows in parsed_file.observations.groupby(list(SeriesKey._fields)):
            key = SeriesKey._make(labels)
            if key not in values_by_key and read_stored_values:
                values_by_key[key] = read_stored_values(key)
            old = values_by_key.get(key, pd.Series())
            new = rows.set_index("date")["value"].sort_index()
            if len(old):
                new = _rescale_new_days(old, new, key)
                notes.append(RESCALED_NOTE)
            values_by_key[key] = new.combine_first(old) if len(old) else new
            parts.append(rows.assign(value=rows["date"].map(new)).dropna(subset="value"))
        yield replace(parsed_file, observations=pd.concat(parts), notes=notes)


def _rescale_new_days(old: pd.Series, new: pd.Series, key: SeriesKey) -> pd.Series:
    # The same file again, even if it is too short or sparse to link.
    if new.equals(old):
        return new
    remedy = "Export a range that overlaps it, or undo the earlier import."
    if len({infer_step(to_ordinals(values.index.to_series())) for values in (old, new)}) > 1:
        raise InputError(
            f"{key.measure} is stored by day and this by week, or the reverse. {remedy}"
        )
    try:
        # An export's last row may be incomplete, so it is excluded from the overlap.
        factor = compute_scale_factor(old.iloc[:-1].to_frame(), new.iloc[:-1].to_frame())
    except SourceError:
        raise InputError(
            f"This export shares too little with the stored {key.measure} to be put on its scale. "
            f"{remedy}"
        ) from None
    first, last = old.index[0], old.index[-1]
    is_continuation = (new.index >= last) & (new.index[-1] > last)
    return (new[(new.index < first) | is_continuation] * factor).round(4)
