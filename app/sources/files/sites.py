"""Builds each row's site path from its system, hospital and unit cells."""

import re

import numpy as np
import pandas as pd

from app.core.series_key import SITE_SEPARATOR
from app.sources.files.limits import MAX_NAME_LENGTH
from app.sources.files.mapping import ColumnMapping
from app.sources.files.synonyms import normalize_text
from app.sources.files.table import Table, Texts

DEFAULT_SITE = "Hospital"

_ASCII_PUNCTUATION = str.maketrans("‘’“”–—", "''\"\"--")


def validate_name(text: str) -> str:
    if len(text) > MAX_NAME_LENGTH:
        raise ValueError(f"is longer than {MAX_NAME_LENGTH} characters")
    if not text.isprintable():
        raise ValueError("holds a control character")
    # Our own CSV files lead such names with an apostrophe, to keep spreadsheets from running them.
    return re.sub(r"^'(?=[=+@-])", "", text)


def build_row_paths(table: Table, headers: list[str], mapping: ColumnMapping) -> Texts:
    """The names in these columns, joined. A row with a blank unit belongs to its hospital."""
    codes, paths = np.zeros(len(table), np.intp), [""]
    for header in headers:
        cells = table[header].map_cells(lambda text: mapping.map_name(validate_name(text)))
        name_codes, names = pd.factorize(cells)
        codes, pairs = pd.factorize(codes * len(names) + name_codes)
        paths = [join_path(paths[pair // len(names)], names[pair % len(names)]) for pair in pairs]
    return np.array(paths, object)[codes]


def build_site_paths(table: Table, headers: list[str], mapping: ColumnMapping) -> Texts:
    """Like `row_paths`, but a blank in the first column is refused: it may mean "as above"."""
    if headers and "" in (first_column := table[headers[0]]).texts and any(first_column.texts):
        raise first_column.build_error("", "is blank, although other rows name their site")
    return build_row_paths(table, headers, mapping)


def join_path(*names: str | None) -> str:
    return SITE_SEPARATOR.join(filter(None, names))


def resolve_path(parent: str | None, path: str) -> str:
    """`path` inside `parent`, unless it already starts there."""
    parent = normalize_text(parent or "")
    start = f"{path}{SITE_SEPARATOR}".casefold()
    for prefix in (parent, parent.rpartition(SITE_SEPARATOR)[2]):
        if prefix and start.startswith(f"{prefix}{SITE_SEPARATOR}".casefold()):
            return parent + path[len(prefix) :]
    return join_path(parent, path) or DEFAULT_SITE


def unify_spellings(paths: pd.Series) -> pd.Series:
    """Paths that differ only in case or typography are one site, spelled the commonest way."""
    spellings: dict[str, str] = {}
    unified = {}
    for path in paths.value_counts(sort=False).sort_values(ascending=False, kind="stable").index:
        canonical_path = ""
        for name in path.split(SITE_SEPARATOR):
            candidate_path = join_path(canonical_path, name)
            canonical_path = spellings.setdefault(
                candidate_path.translate(_ASCII_PUNCTUATION).rstrip(".").casefold(), candidate_path
            )
        unified[path] = canonical_path
    return paths.map(unified)
