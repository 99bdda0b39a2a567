"""Removes the "units" of a file that are totals, beds, free beds or percentages."""

from collections import defaultdict
from collections.abc import Iterator

import pandas as pd

from app.core.series_key import (
    FORECAST_MEASURES,
    LEVEL_MEASURES,
    SITE_SEPARATOR,
    get_lineage,
    get_parent_path,
)
from app.quality.derived_columns import DerivedColumn, find_derived_columns
from app.sources.files import synonyms
from app.sources.files.ambiguity import AmbiguityError
from app.sources.files.checks.labels import LabelKind, classify_label, is_statistic
from app.sources.files.mapping import ColumnMapping

COMPARED_DAYS = 60
MAX_COMPARED_SIBLINGS = 300
_REASONS = {
    "total": "equals the sum of other units",
    "near_total": "is close to the sum of the other units every day, like a total",
    "outside": "is not part of the total that comes before it",
    "beds": "is about as large as all the units together, like a bed count",
    "free": "falls as the units rise, like a count of free beds",
    "percent": "looks like a percentage or an average",
}
_CHOICES = {
    "ignore": "Leave it out",
    "staffed_beds": "It is the staffed beds",
    "unit": "It is a unit, and these are its patients",
}


def drop_derived_units(
    rows: pd.DataFrame, mapping: ColumnMapping, notes: list[str]
) -> pd.DataFrame:
    """Names decide first, then arithmetic. `mapping.labels` overrides both."""
    answers = {synonyms.to_slug(name): role for name, role in mapping.labels.items()}
    paths = list(rows["site"].unique())
    explicit_roles = {path: answers.get(synonyms.to_slug(_get_name(path))) for path in paths}
    if len(paths) < 2:
        return rows
    hidden_totals = []
    if "ignore" in explicit_roles.values():
        # A sum that includes a column to be left out can be recognised only before it is.
        for column in _iter_derived_columns(rows):
            if column.kind == "total" and column.is_certain:
                hidden_totals.append(column)
    paths_by_slug = {
        (get_parent_path(path), synonyms.to_slug(_get_name(path))): path
        for path in paths
        if not (classify_label(_get_name(path)) or synonyms.has_total(_get_name(path)))
    }
    for path in paths:
        role: str | None = explicit_roles[path]
        kind = classify_label(_get_name(path))
        if role != "unit" and (detail := _match_unit_detail(rows, path, paths_by_slug)):
            owner, detail_kind = detail
            if role is None and detail_kind is None:
                text = (
                    f"“{_get_name(path)}” looks like the beds of “{_get_name(owner)}”. What is it?"
                )
                raise AmbiguityError(f"labels.{_get_name(path)}", text, _CHOICES)
            is_beds = detail_kind == "beds" or (
                detail_kind == "available" and _is_upper_bound(rows, path, owner)
            )
            role = role or ("staffed_beds" if is_beds else "ignore")
            rows = _reassign_rows(rows, path, role, "is not a unit", notes, owner)
            continue
        if role is None and kind and not _is_named_like_statistic(rows, path):
            role = (
                "staffed_beds" if kind != "other" and _is_capacity(rows, path, kind) else "ignore"
            )
        if role in ("ignore", "staffed_beds"):
            rows = _reassign_rows(rows, path, role, "is not a unit", notes)
    columns = {column.name: column for column in (*_iter_derived_columns(rows), *hidden_totals)}
    for column in columns.values():
        is_ward = column.kind == "outside" and _is_ward_name(_get_name(column.name))
        if explicit_roles.get(column.name) != "unit" and not is_ward:
            rows = _resolve_column(rows, column, notes)
    return rows


def _iter_derived_columns(rows: pd.DataFrame) -> Iterator[DerivedColumn]:
    for table in _iter_sibling_tables(rows):
        named_totals = [path for path in table if synonyms.has_total(_get_name(path))]
        yield from find_derived_columns(table, named_totals)


def _get_name(path: str) -> str:
    return path.rpartition(SITE_SEPARATOR)[2]


def _is_ward_name(name: str) -> bool:
    return synonyms.is_ward(name) or synonyms.match_measure(name) == "icu"


def _match_unit_detail(
    rows: pd.DataFrame, path: str, paths_by_slug: dict[tuple[str, str], str]
) -> tuple[str, LabelKind | None] | None:
    """Return the sibling that a name such as "Oak beds" describes, and what the rest of it means.

    The meaning is None for an unknown word whose values look like that sibling's beds.
    """
    for unit, rest in synonyms.iter_header_splits(_get_name(path)):
        owner = paths_by_slug.get((get_parent_path(path), synonyms.to_slug(unit)))
        if owner in (None, path):
            continue
        if (kind := classify_label(rest)) and not is_statistic(rest):
            return owner, kind
        is_word = len(rest) > 3 and rest.isalpha() and not synonyms.is_ward(rest)
        if is_word and _is_upper_bound(rows, path, owner):
            return owner, None
    return None


def _is_upper_bound(rows: pd.DataFrame, path: str, owner: str) -> bool:
    """Return whether `path` is steady and a little above `owner`, as its beds would be."""
    beds, patients = (
        rows[(rows["site"] == site) & ~rows["is_capacity"]].groupby("date")["value"].max()
        for site in (path, owner)
    )
    is_steady = (beds.diff().abs() > 0).mean() < 0.2 and patients.nunique() > 2
    return bool(is_steady and 0.5 < (patients / beds).median() <= 1)


def _resolve_column(rows: pd.DataFrame, column: DerivedColumn, notes: list[str]) -> pd.DataFrame:
    path, name, reason = column.name, _get_name(column.name), _REASONS[column.kind]
    headers = rows.loc[rows["site"] == path, "header"]
    if headers.empty:
        return rows
    if path == name and not (headers == name).any():
        # Sites at the top of the tree are never added up, so nothing is counted twice.
        if column.is_certain and column.kind == "total":
            notes.append(f"“{name}” {reason}. Do not put it under the same parent as them.")
        return rows
    if not column.is_certain:
        raise AmbiguityError(f"labels.{name}", f"“{name}” {reason}. What is it?", _CHOICES)
    role = {"beds": "staffed_beds", "total": "total"}.get(column.kind, "ignore")
    return _reassign_rows(rows, path, role, reason, notes)


def _is_named_like_statistic(rows: pd.DataFrame, path: str) -> bool:
    """Return whether `path` has a name such as "Peak", but is no statistic of its siblings."""
    if not is_statistic(_get_name(path)) or synonyms.is_total(_get_name(path)):
        return False
    key = ["date", "cohort", "measure"]
    units = _select_sibling_units(rows, path).groupby(key, observed=True)["value"]
    statistics = units.agg(["mean", "median", "max", "min", "std"]).reset_index()
    merged = rows.loc[rows["site"] == path, [*key, "value"]].merge(statistics).drop(columns=key)
    errors = merged.drop(columns="value").sub(merged["value"], axis=0).abs()
    return not ((errors <= 0.5).mean() >= 0.9).any()


def _select_sibling_units(rows: pd.DataFrame, path: str) -> pd.DataFrame:
    units = [
        other
        for other in rows["site"].unique()
        if get_parent_path(other) == get_parent_path(path)
        and not (classify_label(_get_name(other)) or synonyms.has_total(_get_name(other)))
    ]
    return rows[rows["site"].isin(units) & ~rows["is_capacity"]]


def _is_capacity(rows: pd.DataFrame, path: str, kind: str) -> bool:
    """Available beds are the staffed beds if they are steady and hold all the patients."""
    if kind == "beds":
        return True
    beds = rows[rows["site"] == path].sort_values("date")["value"]
    patients = _select_sibling_units(rows, path).groupby("date")["value"].sum()
    return beds.median() >= 0.9 * patients.median() and (beds.diff().abs() > 0).mean() < 0.5


def _reassign_rows(
    rows: pd.DataFrame, path: str, role: str, reason: str, notes: list[str], owner: str = ""
) -> pd.DataFrame:
    """Drop the rows of `path`, or give those that it cannot derive to `owner`, else the parent."""
    parent, is_own = owner or get_parent_path(path), rows["site"] == path
    own, others = rows[is_own], rows[~is_own]
    parent_rows, outcome = own[:0], "is left out"
    has_beds = (others["is_capacity"] & (others["site"] == parent)).any()
    if parent and role == "staffed_beds" and not has_beds:
        parent_rows = own[own["measure"].isin(LEVEL_MEASURES) & ~own["is_capacity"]]
        parent_rows, outcome = (
            parent_rows.assign(is_capacity=True),
            f"is read as the staffed beds of {parent}",
        )
    elif parent and role == "total":
        key = ["is_capacity", "cohort", "measure"]
        siblings = others[others["site"].astype(str).str.startswith(parent + SITE_SEPARATOR)]
        parent_rows = own[~own.set_index(key).index.isin(siblings.set_index(key).index)]
    notes.append(f"“{_get_name(path)}” {reason}, and {outcome}.")
    return pd.concat([others, parent_rows.assign(site=parent)]) if len(parent_rows) else others


def _iter_sibling_tables(rows: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """Yield the recent counts of each site's children, for each cohort and measure."""
    counts = rows[~rows["is_capacity"] & rows["measure"].isin(FORECAST_MEASURES)]
    counts = counts[counts["date"].isin(counts["date"].drop_duplicates().nlargest(COMPARED_DAYS))]
    for _, group in counts.groupby(["cohort", "measure"], observed=True):
        group = group.drop_duplicates(["site", "date"], keep="last").astype({"site": str})
        table = group.pivot(index="date", columns="site", values="value")
        columns = {path: table[path] for path in group["site"].unique()}
        children = defaultdict(list)
        for path in dict.fromkeys(site for leaf in columns for site in get_lineage(leaf)):
            children[get_parent_path(path)].append(path)
        for parent in sorted(children, key=len, reverse=True):
            siblings = pd.DataFrame({path: columns[path] for path in children[parent]})
            columns.setdefault(parent, siblings.sum(axis=1))
            if 2 < siblings.shape[1] <= MAX_COMPARED_SIBLINGS:
                yield siblings
