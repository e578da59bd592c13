"""Run the project from a fresh clone, in a virtual environment that this script sets up.

python run.py test [pytest's arguments]
python run.py demo                          (or any other brisknet command)
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def set_up(extras: str) -> None:
    """Install once, and again whenever pyproject.toml changes."""
    stamp, settings = ENVIRONMENT / f"installed{extras}", (ROOT / "pyproject.toml").read_bytes()
    if stamp.exists() and stamp.read_bytes() == settings:
        return
    print(f"Installing into {ENVIRONMENT}", file=sys.stderr)
    if not PYTHON.exists():
        venv.create(ENVIRONMENT, with_pip=True)
    install = [PYTHON, "-m", "pip", "install", "--quiet", "--editable", f"{ROOT}{extras}"]
    if subprocess.call(install):
        sys.exit("Installing failed; pip says why above.")
    stamp.write_bytes(settings)


def main(arguments: list[str]) -> int:
    # Checked here, since pip's refusal would leave an environment of the wrong Python behind.
    if sys.version_info < (3, 14):  # noqa: UP036
        sys.exit(f"brisknet needs Python 3.14 or later, and this is {sys.version.split()[0]}.")
    if arguments[:1] == ["test"]:
        set_up("[test]")
        return subprocess.call([PYTHON, "-m", "pytest", *arguments[1:]], cwd=ROOT)
    set_up("")
    return subprocess.call([PYTHON, "-m", "brisknet", *arguments])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
