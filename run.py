#!/usr/bin/env python3
"""Installs Wardcast's pinned dependencies into .venv, once, and runs it from this checkout.

python3 run.py demo      any `wardcast` command
python3 run.py test      the test suite; further arguments go to pytest
python3 run.py lint      ruff, mypy and the import boundaries
"""

import hashlib
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
BIN = VENV / ("Scripts" if sys.platform == "win32" else "bin")
PYTHON_VERSION = (ROOT / ".python-version").read_text().strip()
LINTERS = (["ruff", "check", "."], ["ruff", "format", "--check", "."], ["mypy"], ["lint-imports"])


def get_python_version(executable: str | Path) -> str | None:
    """Return the `sys.version` of `executable`, or None if it does not start."""
    command = [executable, "-c", "import sys; print(sys.version, end='')"]
    try:
        return subprocess.check_output(command, cwd=ROOT, text=True, stderr=subprocess.DEVNULL)
    except (OSError, subprocess.CalledProcessError):
        return None


def find_python() -> tuple[str, str]:
    """Return an interpreter and its version. Every pin has a wheel for PYTHON_VERSION."""
    for executable in (sys.executable, f"python{PYTHON_VERSION}"):
        version = get_python_version(executable)
        if version and version.startswith(f"{PYTHON_VERSION}."):
            return executable, version
    if sys.version_info < tuple(map(int, PYTHON_VERSION.split("."))):
        sys.exit(f"Wardcast needs Python {PYTHON_VERSION} or newer.")
    return sys.executable, sys.version


def install_requirements(requirements: Path) -> None:
    executable, version = find_python()
    if get_python_version(BIN / "python") != version:
        shutil.rmtree(VENV, ignore_errors=True)
        subprocess.run([executable, "-m", "venv", VENV], cwd=ROOT, check=True)
    pins = requirements.read_bytes() + (ROOT / "pyproject.toml").read_bytes()
    marker = VENV / f"installed-{hashlib.sha256(pins).hexdigest()[:16]}"
    if marker.exists():
        return
    print(f"Installing {requirements.name} into {VENV}. This happens once.", file=sys.stderr)
    arguments = ("-m", "pip", "install", "--quiet", "-r", str(requirements), "-e", str(ROOT))
    if run_program("python", *arguments):
        sys.exit(
            "The installation failed; pip's message is above. "
            f"Python {PYTHON_VERSION} needs no compiler; a newer one may need Rust."
        )
    marker.touch()


def run_program(program: str, *arguments: str, directory: Path | None = None) -> int:
    process = subprocess.Popen([BIN / program, *arguments], cwd=directory)
    try:
        return process.wait()
    except KeyboardInterrupt:
        # The child got the interrupt too; let it finish shutting down.
        return process.wait()


def main(command: str = "--help", *arguments: str) -> int:
    is_development = command in ("test", "lint")
    install_requirements(ROOT / ("requirements-dev.txt" if is_development else "requirements.txt"))
    if command == "test":
        return run_program("pytest", "-n", "auto", "--dist", "loadfile", *arguments, directory=ROOT)
    if command == "lint":
        return max(run_program(*linter, directory=ROOT) for linter in LINTERS)
    return run_program("wardcast", command, *arguments)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
