import re
import stat
from pathlib import Path

import pytest

from app.core.errors import InputError
from app.settings import PREFIX, Settings, load_settings

ROOT = Path(__file__).parents[1]


def format_table_row(name):
    field = Settings.model_fields[name]
    has_default = field.default not in (None, {}) and not field.default_factory
    default = f"`{field.default}`" if has_default else ""
    return f"| `{PREFIX}{name.upper()}` | {default} | {field.description} |"


def test_the_manual_lists_every_setting_as_the_code_declares_it():
    lines = (ROOT / "docs/settings.md").read_text().splitlines()
    documented_rows = {line for line in lines if line.startswith(f"| `{PREFIX}")}

    assert documented_rows == set(map(format_table_row, Settings.model_fields))


def test_no_page_names_a_setting_that_does_not_exist():
    pages = [
        *ROOT.glob("docs/*.md"),
        ROOT / "README.md",
        ROOT / "Dockerfile",
        ROOT / "docker-compose.yml",
    ]
    mentioned_names = {
        name.lower().removeprefix("demo_") or "demo"
        for page in pages
        for name in re.findall(rf"{PREFIX}([A-Z_]+)", page.read_text())
    }

    assert {name for name in mentioned_names if not name.startswith("credential_")} <= set(
        Settings.model_fields
    )


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("TIMEZONE", "Eastern"),
        ("COUNTRY", "Narnia"),
        ("DATABSE_URL", "postgresql://db"),
        ("HORIZON", "36"),
        ("NIGHTLY_TIME", "2 am"),
        ("SECRET_KEY", "hunter2"),
        ("OIDC_ROLES", "{nurses"),
    ],
)
def test_invalid_setting_error_has_its_name_but_not_its_value(monkeypatch, name, value):
    monkeypatch.setenv(PREFIX + name, value)
    with pytest.raises(InputError, match=PREFIX + name) as raised:
        load_settings()
    assert value not in str(raised.value)


def test_secret_key_is_created_once_with_owner_only_permissions(tmp_path):
    first, second = (Settings(data_dir=tmp_path / "data").get_secret_key() for _ in range(2))

    assert first == second != Settings(data_dir=tmp_path / "other").get_secret_key()
    for path in (tmp_path / "data", tmp_path / "data/secret.key"):
        assert not path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)
