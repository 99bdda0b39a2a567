import os
import time

import pytest

from app.core.errors import InputError
from app.sources.kinds.folder import Folder
from app.sources.source import PullContext
from tests.sources.server import NOW, make_http_client


class Watcher:
    """Pulls as the worker does, keeping the cursor; `on_wait` replaces each wait."""

    def __init__(self, directory, **settings):
        self.source = Folder(path=str(directory), **settings)
        self.cursor, self.waits, self.error = {}, [], None

    def scan_directory(self, on_wait=lambda: None):
        http_client = make_http_client(seconds=600)
        http_client.wait = lambda seconds: (self.waits.append(seconds), on_wait())
        loaded, self.error = [], None
        try:
            for batch in self.source.pull_batches(PullContext(http_client, NOW, self.cursor)):
                self.cursor = self.cursor if batch.cursor is None else batch.cursor
                loaded += batch.observations["value"].tolist()
        except InputError as error:
            self.error = str(error)
        return loaded


def write_extract(file, value, age=0):
    file.write_text(f"date,census\n2026-12-01,{value}\n")
    os.utime(file, (time.time() - age,) * 2)


def test_files_load_once_and_oldest_first(tmp_path):
    write_extract(tmp_path / "a.csv", 11)
    write_extract(tmp_path / "B.CSV", 10, age=60)
    watcher = Watcher(tmp_path)
    assert watcher.scan_directory() == [10, 11]
    assert watcher.scan_directory() == []
    write_extract(tmp_path / "B.CSV", 10)
    assert watcher.scan_directory() == [], "a file that is only touched must not undo a newer one"
    write_extract(tmp_path / "a.csv", 12)
    assert watcher.scan_directory() == [12]


def test_growing_file_is_deferred_to_the_next_scan(tmp_path):
    file = tmp_path / "census.csv"
    file.write_text("date,census\n2026-12-01,12")
    watcher = Watcher(tmp_path)
    assert watcher.scan_directory(on_wait=lambda: write_extract(file, 123)) == []
    assert watcher.error is None
    assert watcher.scan_directory() == [123]
    assert watcher.waits == [pytest.approx(60, abs=5), pytest.approx(15, abs=5)]


def test_copy_with_an_old_mtime_still_waits_for_the_quiet_period(tmp_path):
    write_extract(tmp_path / "census.csv", 1, age=3600)
    watcher = Watcher(tmp_path)
    watcher.scan_directory()
    assert watcher.waits == [pytest.approx(15, abs=5)]


def test_temporary_and_unmatched_files_are_ignored(tmp_path):
    for name in ("census.csv.part", "~$census.xlsx", ".census.csv", "census.pdf", "rota.csv"):
        write_extract(tmp_path / name, 1)
    (tmp_path / "census-empty.csv").touch()
    watcher = Watcher(tmp_path, pattern="*census*")
    assert (watcher.scan_directory(), watcher.error) == ([], None)


def test_invalid_file_is_reported_until_deleted_and_blocks_no_other(tmp_path):
    write_extract(tmp_path / "bad.csv", "many", age=60)
    write_extract(tmp_path / "good.csv", 7)
    watcher = Watcher(tmp_path)
    assert watcher.scan_directory() == [7]
    assert watcher.scan_directory() == []
    assert "bad.csv" in watcher.error
    (tmp_path / "bad.csv").unlink()
    assert (watcher.scan_directory(), watcher.error, list(watcher.cursor)) == (
        [],
        None,
        ["good.csv"],
    )


def test_the_saved_mapping_is_used(tmp_path):
    (tmp_path / "a.csv").write_text("Tag;Belegt\n02/03/2026;41\n")
    mapping = "columns.Tag=date\ncolumns.Belegt=icu\ndate_order=dmy\nshift_days=-1"
    source = Folder(path=str(tmp_path), site="North", mapping=mapping)
    (batch,) = source.pull_batches(PullContext(make_http_client(), NOW, preview=True))
    (row,) = batch.observations.itertuples()
    assert (row.site, row.measure, str(row.date.date())) == ("North", "icu", "2026-03-01")


def test_unavailable_directory_is_an_error_and_keeps_the_cursor(tmp_path):
    share = tmp_path / "share"
    share.mkdir()
    write_extract(share / "a.csv", 1)
    watcher = Watcher(share)
    watcher.scan_directory()
    share.rename(tmp_path / "away")
    watcher.scan_directory()
    assert "cannot be read" in watcher.error
    (tmp_path / "away").rename(share)
    assert (watcher.scan_directory(), watcher.error) == ([], None)
