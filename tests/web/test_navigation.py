from dataclasses import replace

import pytest

from app.services.accounts.principal import COMMAND_LINE
from app.web.navigation import build_navigation


def get_current_labels(role, path):
    navigation = build_navigation(replace(COMMAND_LINE, role=role), path)
    return [label for _, label, is_current in navigation.tabs + navigation.pages if is_current]


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("/", ["Outlook", "Overview"]),
        ("/today", ["Today"]),
        ("/plan/options", ["Plan", "Options"]),
        ("/patients", ["Performance", "Analysis"]),
        ("/admin/users/3", ["Admin", "Users"]),
        ("/account", []),
    ],
)
def test_longest_matching_path_is_current(path, expected):
    assert get_current_labels("admin", path) == expected


@pytest.mark.parametrize(
    ("role", "expected"), [("viewer", None), ("planner", "/admin/upload"), ("admin", "/admin")]
)
def test_admin_tab_opens_a_page_that_the_role_may_see(role, expected):
    tabs = build_navigation(replace(COMMAND_LINE, role=role), "/").tabs
    assert {label: path for path, label, _ in tabs}.get("Admin") == expected
