import pytest

from app import cli


def test_memory_error_is_reported_without_a_traceback(monkeypatch):
    monkeypatch.setattr(cli, "build_cli", lambda: bytearray(1 << 60))

    with pytest.raises(SystemExit, match="not enough memory"):
        cli.main()
