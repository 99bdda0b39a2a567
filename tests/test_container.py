"""What can be checked of the image and the Compose file without a container engine."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from app.settings import Settings
from app.store.db.connection import Database
from app.web.application import create_app
from tests.web.serving import run_test_server

ROOT = Path(__file__).parents[1]
DOCKERFILE = (ROOT / "Dockerfile").read_text().replace("\\\n", "")
COMPOSE = yaml.safe_load((ROOT / "docker-compose.yml").read_text())


def find_instructions(name):
    return re.findall(rf"^{name} +(.*)", DOCKERFILE, re.MULTILINE)


def test_the_image_copies_what_the_build_context_holds_and_drops_root():
    copied = {source for line in find_instructions("COPY") for source in line.split()[:-1]}
    included = set(re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE))

    assert copied == included
    assert all((ROOT / source).exists() for source in copied)
    assert int(find_instructions("USER")[-1]) > 0


@pytest.mark.parametrize("backend", ["sqlite"])
def test_the_health_check_passes_only_while_the_database_answers(settings, database, tmp_path):
    _, *arguments = json.loads(find_instructions("HEALTHCHECK")[0].partition("CMD")[2])
    app = create_app(settings, database)
    with run_test_server(app) as url:
        check = [
            sys.executable,
            *(part.replace("8000", url.rpartition(":")[2]) for part in arguments),
        ]
        assert subprocess.run(check, check=False).returncode == 0
        app.state.database = Database(Settings(database_url=f"postgresql:///away?host={tmp_path}"))
        assert subprocess.run(check, check=False).returncode == 1


def test_compose_has_no_default_password_and_opens_only_the_app_on_loopback():
    app, database = COMPOSE["services"]["app"], COMPOSE["services"]["db"]

    assert database["environment"]["POSTGRES_PASSWORD"].startswith("${POSTGRES_PASSWORD:?")
    assert (app["ports"], database.get("ports")) == (["127.0.0.1:8000:8000"], None)
    mounted = {volume.partition(":")[0] for volume in app["volumes"] + database["volumes"]}
    assert mounted == set(COMPOSE["volumes"])


def test_compose_trusts_the_gateway_of_its_network():
    (network,) = COMPOSE["networks"]["default"]["ipam"]["config"]
    proxies = COMPOSE["services"]["app"]["environment"]["WARDCAST_TRUSTED_PROXIES"]
    assert proxies.split(",")[0] == network["gateway"]
