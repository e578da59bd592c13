"""The GPU's tests, then its training speed beside PyTorch's, eager and compiled."""

import argparse
import collections
import subprocess
import sys
from pathlib import Path

import racing
import workloads
from brisknet.backends import torch_obstacle
from training import LEARNING_MARGIN, Training

ENTRIES = {
    "brisknet": ("brisknet", {}),
    "PyTorch eager": ("pytorch", {}),
    "PyTorch compiled": ("pytorch", {"compiled": True}),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--fashion",
        help="the folder of Fashion-MNIST's IDX files; else those workloads are left out",
    )
    parser.add_argument("--device", default="cuda", help='"cpu" only tries the benchmark out')
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--only", default="", help="the workloads whose names contain this")
    options = parser.parse_args()
    if obstacle := torch_obstacle(options.device):
        sys.exit(f"There is nothing to run on: {obstacle}.")
    if options.device != "cpu":
        tests = [sys.executable, "-m", "pytest", "-q", "-m", "gpu"]
        subprocess.run(tests, cwd=Path(__file__).parent.parent, check=True)

    lanes, ratios = {title: [racing.Lane()] for title in ENTRIES}, collections.defaultdict(list)
    racing.print_header("Workload", "Batch", *ENTRIES, "Accuracy")
    for workload in (*workloads.MLPS, *workloads.CNNS):
        if options.only not in workload.name or (
            workload.source == "fashion" and not options.fashion
        ):
            continue
        for title, (name, settings) in ENTRIES.items():
            settings = (
                settings
                | {"device": options.device}
                | ({"backend": "torch"} if name == "brisknet" else {})
            )
            lanes[title][0].prepare(Training, name, "float32", workload, options.fashion, settings)
        seconds = racing.race(lanes, options.rounds)
        accuracies = [lane.ask("accuracy") for (lane,) in lanes.values()]
        for title in list(ENTRIES)[1:]:
            ratios[f"Against {title}"].append(seconds[title] / seconds["brisknet"])
        racing.print_row(
            workload.name, workload.batch,
            *(f"{each / workload.steps * 1e6:,.1f}" for each in seconds.values()),
            f"{min(accuracies):.3f} to {max(accuracies):.3f}"
            + " UNEQUAL" * (max(accuracies) - min(accuracies) > LEARNING_MARGIN),
        )  # fmt: skip
    racing.print_means(ratios)


if __name__ == "__main__":
    with racing.track():
        main()
