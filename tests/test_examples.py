"""The examples run, on scikit-learn's small digits."""

import runpy
from pathlib import Path

import pytest
from matplotlib import pyplot

FOLDER = Path(__file__).parent.parent / "examples"


@pytest.mark.parametrize("script", sorted(FOLDER.glob("[0-9]*.py")), ids=lambda path: path.stem)
def test_example_runs_and_shows_something(script, monkeypatch, capsys):
    def render():
        for number in pyplot.get_fignums():
            pyplot.figure(number).draw_without_rendering()
            print("a picture")
        pyplot.close("all")

    pyplot.switch_backend("agg")
    monkeypatch.setattr(pyplot, "show", render)
    monkeypatch.delenv("BRISKNET_MNIST", raising=False)
    monkeypatch.syspath_prepend(FOLDER)
    runpy.run_path(str(script))
    assert capsys.readouterr().out
