"""A compact binary form for columns of integers that rise in regular steps."""

import zlib

import numpy as np
from numpy.typing import ArrayLike, NDArray


def pack_columns(*columns: ArrayLike) -> bytes:
    return zlib.compress(np.diff(np.array(columns, "<i8"), prepend=0).astype("<i8").tobytes(), 6)


def unpack_columns(data: bytes, column_count: int) -> NDArray[np.int64]:
    return np.frombuffer(zlib.decompress(data), "<i8").reshape(column_count, -1).cumsum(axis=1)
