"""Grouped lists that move from memory to a temporary file once they are large."""

import os
import pickle
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Self

MAX_MEMORY_BYTES = 32 * 2**20


class Spool[Item]:
    """A context manager. Its file in `directory` has no name, so a crash leaves nothing behind."""

    def __init__(self, directory: Path) -> None:
        self._file = SpooledTemporaryFile(MAX_MEMORY_BYTES, dir=str(directory))  # noqa: SIM115
        self._offsets: dict[str, list[int]] = defaultdict(list)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def add_items(self, group: str, items: Sequence[Item]) -> None:
        self._offsets[group].append(self._file.seek(0, os.SEEK_END))
        pickle.dump(items, self._file)

    def pop_items(self, group: str) -> list[Item]:
        """Return the items of `group` in the order in which they were added."""
        items = []
        for offset in self._offsets.pop(group, ()):
            self._file.seek(offset)
            items += pickle.load(self._file)
        return items
