"""The `brisknet` command. Each subcommand imports its work when it runs, so that help is quick."""

import sys
import warnings
from pathlib import Path
from typing import Any

import click

EXISTING = click.Path(exists=True, path_type=Path)
JSON = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")


class BadInput(click.ClickException):
    exit_code = 2


class Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        """Bad input ends in a message, and warnings come without the source lines behind them."""
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: print(f"Warning: {message}", file=sys.stderr)
            try:
                return super().invoke(ctx)
            except BrokenPipeError:
                raise
            except (MemoryError, OSError, ValueError) as error:
                raise BadInput(str(error) or type(error).__name__) from None


@click.group(cls=Commands)
@click.version_option(package_name="brisknet")
def main() -> None:
    """Fast neural networks on a CPU."""


@main.command()
def demo() -> None:
    """Train small networks beside scikit-learn's."""
    from brisknet.cli.demo import run_demo

    run_demo()


@main.command()
@click.argument("data", type=EXISTING)
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Where to save the model.",
)
@click.option("--test", type=EXISTING, help="Data to score on, instead of a held-out fifth.")
@click.option(
    "--layers", help='Such as "conv32 pool conv64 pool dropout0.5 128". Chosen if left out.'
)
@click.option("--epochs", type=click.IntRange(1), help="Chosen from the data's size if left out.")
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, show_default=True)
@click.option(
    "--task", type=click.Choice(["classification", "regression"]), help="Inferred if left out."
)
@click.option(
    "--class-weight", type=click.Choice(["balanced"]), help="Make rare classes count as much."
)
@click.option(
    "--image-size", type=click.IntRange(1), help="Resize a folder's images to this square."
)
@click.option(
    "--augment",
    type=click.Choice(["shift", "flip", "none"]),
    multiple=True,
    help="May be repeated.",
)
@click.option(
    "--grid-rank", type=click.IntRange(1, 3), help="1 for signals, 2 for images, 3 for volumes."
)
@click.option(
    "--channels-first", is_flag=True, help="Each example's first axis holds its channels."
)
@JSON
def train(**options: Any) -> None:
    """Train a network on DATA and score it on rows that it has not seen.

    DATA is an .npz file, a folder of IDX files, or a folder with a sub-folder of images per class.
    """
    from brisknet.cli.train import TrainOptions, run_train

    run_train(TrainOptions(**options))


@main.command()
@click.argument("model", type=EXISTING, required=False)
@JSON
def info(model: Path | None, as_json: bool) -> None:
    """Describe a MODEL, or this machine's instruction set, threads and cache."""
    from brisknet.cli.info import describe_machine, describe_model
    from brisknet.cli.output import show

    show(describe_model(model) if model else describe_machine(), as_json)
