from datetime import time

import pytest

from app.core.errors import InputError
from app.store.sites.sites import (
    configure_site,
    ensure_sites,
    normalize_site_path,
    read_sites,
    resolve_paths,
    site_aliases,
)


def test_site_paths_are_normalized_and_scoped_by_parent(connection):
    sites = ensure_sites(connection, ["North / ICU", "South / ICU", " north  /  icu"])

    assert list(read_sites(connection)) == ["North", "North / ICU", "South", "South / ICU"]
    assert sites[" north  /  icu"] == sites["North / ICU"] != sites["South / ICU"]


def test_a_unit_inherits_what_it_does_not_set(connection):
    sites = ensure_sites(connection, ["North", "North / ICU"])
    configure_site(
        connection, sites["North"], timezone="Europe/London", census_time=time(8), country="gb-eng"
    )
    configure_site(connection, sites["North / ICU"], census_time=time(0))

    unit = read_sites(connection)["North / ICU"]
    assert (unit.timezone, unit.census_time, unit.country) == ("Europe/London", time(0), "GB-ENG")


def test_alias_resolves_for_new_descendants(connection):
    site = ensure_sites(connection, ["New"])["New"]
    connection.execute(site_aliases.insert().values(alias="Old", site_id=site.id))

    assert resolve_paths(connection, ["old / Ward 3"]) == {"old / Ward 3": "New / Ward 3"}


@pytest.mark.parametrize(
    "path", ["", "North /  / ICU", "a\x00b", " / ".join("abcdefghi"), "x" * 401]
)
def test_invalid_path_is_rejected(path):
    with pytest.raises(InputError):
        normalize_site_path(path)
