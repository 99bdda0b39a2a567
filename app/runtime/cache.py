"""The in-process cache: LRU entries that are valid for one version of their data."""

from collections.abc import Callable, Hashable
from threading import Lock

from cachetools import LRUCache


class VersionedCache[Value]:
    """Thread-safe. `max_size` counts entries, or the units of `get_size` if that is given."""

    def __init__(self, max_size: int, get_size: Callable[[Value], int] = lambda _: 1) -> None:
        self._entries: LRUCache[Hashable, tuple[Hashable, Value]] = LRUCache(
            max_size, lambda entry: get_size(entry[1])
        )
        self._lock = Lock()

    def get(self, key: Hashable, version: Hashable) -> Value | None:
        with self._lock:
            entry = self._entries.get(key)
        return entry[1] if entry and entry[0] == version else None

    def put(self, key: Hashable, version: Hashable, value: Value) -> None:
        with self._lock:
            if self._entries.getsizeof((version, value)) <= self._entries.maxsize:
                self._entries[key] = version, value

    def get_or_compute(
        self, key: Hashable, version: Hashable, compute: Callable[[], Value]
    ) -> Value:
        value = self.get(key, version)
        if value is None:
            value = compute()
            self.put(key, version, value)
        return value
