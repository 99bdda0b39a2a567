"""CSV that is safe to open in a spreadsheet."""

import pandas as pd

_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")


def to_safe_csv(table: pd.DataFrame) -> str:
    """Prefix text that a spreadsheet would run as a formula with an apostrophe. Numbers are
    unchanged.
    """
    escaped = table.rename(columns=_escape_formula)
    for name in escaped.select_dtypes(["object", "string", "category"]):
        if any(_escape_formula(value) is not value for value in escaped[name].drop_duplicates()):
            escaped[name] = escaped[name].map(_escape_formula)
    return escaped.to_csv(index=False, lineterminator="\r\n")


def _escape_formula(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_PREFIXES) else value
