"""The manual's examples run."""

import importlib.util
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from brisknet.backends import torch_obstacle
from helpers import blobs, run, shop

ROOT = Path(__file__).parent.parent
PAGES = {
    page.name: page.read_text(encoding="utf-8")
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
}
EXTRAS = ("mpi4py", "distributed")


def blocks(language, text):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


@pytest.mark.parametrize(
    "code",
    [
        pytest.param(code, id=name)
        for name, text in PAGES.items()
        for code in blocks("python", text)
    ],
)
def test_python_example_runs(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if "cuda" in code:
        if obstacle := torch_obstacle("cpu"):
            pytest.skip(obstacle)
        code = code.replace('device="cuda"', 'backend="torch"') if torch_obstacle("cuda") else code
    needed = [name for name in EXTRAS if name in code]
    if not all(map(importlib.util.find_spec, needed)):
        pytest.skip(f"needs {needed}")
    if needed:  # these would take this process over
        Path("example.py").write_text(code)
        subprocess.run([sys.executable, "example.py"], check=True)
    else:
        exec(code, {})


@pytest.mark.filterwarnings("default")
@pytest.mark.parametrize(
    "name", [name for name, text in PAGES.items() if "```sh\nbrisknet" in text]
)
def test_commands_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = shop(60)
    for path in ("sales.csv", "new.csv", "labelled.csv"):
        X.rename(columns={"order_id": "id"}).assign(price=y).to_csv(path, index=False)
    np.savez("data.npz", **dict(zip("Xy", blobs(n_rows=60), strict=True)))
    lines = [line for block in blocks("sh", PAGES[name]) for line in block.splitlines()]
    for line in (line for line in lines if line.startswith("brisknet")):
        result = run(*shlex.split(line, comments=True)[1:])
        assert result.exit_code == 0, (line, result.stderr)
