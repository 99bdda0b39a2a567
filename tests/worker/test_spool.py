"""Spooled items come back whole and in order, from memory or from disk."""

import pytest

from app.runtime import spool


@pytest.mark.parametrize("max_memory_bytes", [10, spool.MAX_MEMORY_BYTES])
def test_interleaved_groups_keep_their_order(tmp_path, monkeypatch, max_memory_bytes):
    monkeypatch.setattr(spool, "MAX_MEMORY_BYTES", max_memory_bytes)
    with spool.Spool(tmp_path) as numbers:
        for number in range(10):
            numbers.add_items("odd" if number % 2 else "even", [number])
        assert numbers.pop_items("even") == [0, 2, 4, 6, 8]
        numbers.add_items("even", [10, 12])
        assert numbers.pop_items("odd") == [1, 3, 5, 7, 9]
        assert numbers.pop_items("even") == [10, 12]
        assert numbers.pop_items("even") == []
        assert not list(tmp_path.iterdir())
