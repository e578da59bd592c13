"""The HTML report, in a real browser."""

import json
import os
import shutil
import subprocess

import numpy as np
import pytest

from helpers import run, shop

HOSTILE = "<img src=x onerror=alert(1)> $\\bad$"


@pytest.fixture(params=["classes", "numbers", "images"])
def report(request, tmp_path, rng):
    X, y = shop(200)
    data, options = tmp_path / "<u>data.csv", ("--target", "y")
    target = (
        np.where(y > 11_000, "<script>alert(2)</script>", "low")
        if request.param == "classes"
        else y
    )
    X.rename(columns={"city": HOSTILE}).assign(y=target).to_csv(data, index=False)
    if request.param == "images":
        data, options = tmp_path / "<u>data.npz", ("--epochs", 1)
        np.savez(data, X=rng.random((60, 9, 9)), y=np.array([HOSTILE, "b"] * 30))
    result = run("train", data, *options, "--report", tmp_path / "report.html")
    assert result.exit_code == 0, result.stderr
    return tmp_path / "report.html"


def test_the_report_is_whole_and_loads_nothing_in_a_browser(report, tmp_path):
    page = report.read_text("utf-8")
    assert page.count("data:image/png;base64,") == 4
    assert "&lt;img src=x" in page and "&lt;u&gt;data" in page and "Constant" in page
    assert "<script" not in page and "<img src=x" not in page

    chromium = shutil.which("chromium")
    if not chromium:
        pytest.skip("needs Chromium")
    quiet = ("background-networking", "component-update", "sync", "quic", "gpu")
    flags = [f"--disable-{each}" for each in quiet] + ["--no-sandbox"] * (
        hasattr(os, "geteuid") and os.geteuid() == 0
    )
    flags += [
        "--headless",
        "--no-first-run",
        "--enable-logging=stderr",
        "--host-resolver-rules=MAP * ~NOTFOUND",
    ]
    flags += [f"--user-data-dir={tmp_path / 'profile'}", f"--log-net-log={tmp_path / 'net.json'}"]

    def visit(path):
        """The page as built, its console's messages, and what it asked for."""
        shown = subprocess.run(
            [chromium, *flags, "--dump-dom", path.as_uri()],
            capture_output=True,
            text=True,
            timeout=60,
            check=True,
        )
        events = (
            each.get("params", {})
            for each in json.loads((tmp_path / "net.json").read_text())["events"]
        )
        # The browser's own requests have no initiator, and those of a local page have "null".
        asked = [
            each["url"]
            for each in events
            if "url" in each and each.get("initiator") in ("null", "file://")
        ]
        return (
            shown.stdout,
            [line for line in shown.stderr.splitlines() if ":CONSOLE" in line],
            asked,
        )

    built, messages, asked = visit(report)
    assert (built.count("<img "), messages, asked) == (4, [], [])
    if report.with_name("<u>data.npz").exists():
        (tmp_path / "bad.html").write_text(
            "<img src='http://picture.invalid/x.png'><script>missing()</script>"
        )
        _, messages, asked = visit(tmp_path / "bad.html")
        assert messages and asked
