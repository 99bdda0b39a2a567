"""Replaces identifiers with keyed hashes, before anything is stored."""

import hmac
from dataclasses import replace
from hashlib import blake2b

import numpy as np
import pandas as pd

from app.patients.comorbidities import convert_codes_to_traits
from app.patients.records import LAYOUTS, Records


def pseudonymize_records(records: Records, secret: bytes) -> Records:
    """Return `records` with identifiers hashed under `secret` and codes converted to traits."""
    key = hmac.digest(secret, b"patient identifiers", "sha256")
    records = replace(records, events=convert_codes_to_traits(records.events))
    tables = {}
    for name, layout in LAYOUTS.items():
        table = getattr(records, name)
        identifiers = [column for column in ("stay", "patient", "prior") if column in layout]
        tables[name] = table.assign(
            **{column: _hash_identifiers(table[column], key) for column in identifiers}
        )
    return Records(**tables)


def _hash_identifiers(identifiers: pd.Series, key: bytes) -> np.ndarray:
    codes, distinct = pd.factorize(identifiers)
    hashes = [
        text and blake2b(text.encode(), key=key, digest_size=12).hexdigest()
        for text in distinct.tolist()
    ]
    return np.array(hashes, object)[codes]
