import re
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def test_the_wheel_holds_every_file_of_the_package(tmp_path):
    command = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(command, cwd=ROOT, check=True, capture_output=True)
    wheel_files = set(zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist())
    expected = {
        "app/" + path.relative_to(ROOT).as_posix().removeprefix("app/")
        for directory in ("app", "migrations", "static", "templates")
        for path in (ROOT / directory).rglob("*")
        if path.is_file() and path.suffix != ".pyc"
    }
    assert expected <= wheel_files


def test_every_dependency_is_pinned_without_an_address():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    runtime_requirements = project["dependencies"] + extras["neural"] + extras["cluster"]
    for name, required in (
        ("requirements", runtime_requirements),
        ("requirements-dev", runtime_requirements + extras["dev"]),
    ):
        pins = (ROOT / f"{name}.txt").read_text()
        assert "://" not in pins
        pinned = set(re.findall(r"^([\w-]+)==", pins, re.MULTILINE))
        assert {re.match(r"[\w-]+", requirement)[0] for requirement in required} <= pinned


def test_links_between_the_docs_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
