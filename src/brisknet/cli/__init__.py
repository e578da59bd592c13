"""The `brisknet` command. Each subcommand imports its work when it runs, so that help is quick."""

import functools
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

import brisknet

EXISTING = click.Path(exists=True, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, path_type=Path)
NEW_FOLDER = click.Path(file_okay=False, path_type=Path)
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
            except (MemoryError, ModuleNotFoundError, OSError, ValueError) as error:
                raise BadInput(str(error) or type(error).__name__) from None


@click.group(cls=Commands)
@click.version_option(package_name="brisknet")
def main() -> None:
    """Fast neural networks on a CPU."""


@main.command()
@click.option(
    "--out",
    type=NEW_FOLDER,
    default="brisknet-demo",
    show_default=True,
    help="Where to write the picture.",
)
def demo(out: Path) -> None:
    """Train small networks beside scikit-learn's, and draw their decision boundaries."""
    from brisknet.cli.demo import run_demo

    run_demo(out)


def table_options(command: Callable[..., None]) -> Callable[..., None]:
    """The options that settle what a table leaves ambiguous, handed over as one `spelling`."""

    @click.option("--sep", help="The character between a table's cells.")
    @click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark.")
    @click.option("--date-format", help="Such as %d/%m/%Y.")
    @click.option("--encoding", help="Such as cp1252 or utf-16.  [default: utf-8]")
    @click.option("--na", multiple=True, help="A text that marks missing values. May be repeated.")
    @functools.wraps(command)
    def with_spelling(**options: Any) -> None:
        from brisknet.io.spelling import Spelling

        spelling = Spelling(*map(options.pop, ("sep", "decimal", "date_format", "encoding", "na")))
        command(spelling=spelling, **options)

    return with_spelling


PROBLEM_OPTIONS = (
    click.option(
        "--task", type=click.Choice(["classification", "regression"]), help="Else inferred."
    ),
    click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, show_default=True),
    click.option("--target", help="Tables: the column to predict."),
    click.option("--drop", multiple=True, help="Tables: a column to leave out. May be repeated."),
    click.option(
        "--type",
        "types",
        multiple=True,
        metavar="COL=KIND",
        help="Tables: number, category, date or ignore.",
    ),
    click.option(
        "--group", help="Tables: rows that share this column stay on one side of each split."
    ),
    click.option("--epochs", type=click.IntRange(1), help="Else chosen from the data's size."),
    click.option(
        "--image-size", type=click.IntRange(1), help="Image files: resize to this square."
    ),
)


def problem_options(command: Callable[..., None]) -> Callable[..., None]:
    """The options that say what is to be learned from DATA."""
    return functools.reduce(lambda so_far, add: add(so_far), reversed(PROBLEM_OPTIONS), command)


def whole_numbers(text: str) -> list[int]:
    return [int(each) for each in text.split(",")]


@main.command()
@click.argument("data", type=EXISTING)
@click.option("--depths", type=whole_numbers, default="0,1,2,3", metavar="N,...", show_default=True)
@click.option(
    "--widths", type=whole_numbers, default="16,64,256", metavar="N,...", show_default=True
)
@click.option(
    "--seeds", type=click.IntRange(1), default=3, show_default=True, help="Fits per cell."
)
@click.option("--out", type=NEW_FOLDER, help="A folder for the table and its heat map.")
@problem_options
@table_options
@JSON
def sweep(
    depths: list[int], widths: list[int], seeds: int, out: Path | None, **options: Any
) -> None:
    """Train dense networks of each depth and width on DATA. Depth 0 is the linear model."""
    from brisknet.cli.output import show
    from brisknet.cli.problem import TrainOptions
    from brisknet.cli.sweep import run_sweep

    show(run_sweep(TrainOptions(**options), depths, widths, seeds, out), options["as_json"])


@main.command()
@click.argument("data", type=EXISTING)
@click.option("-o", "--output", type=NEW_FILE, help="Where to save the model.")
@click.option("--checkpoint", type=NEW_FOLDER, help="A folder from which this command can resume.")
@click.option("--report", type=NEW_FILE, help="An HTML report to write.")
@problem_options
@click.option("--test", type=EXISTING, help="Data to score on, instead of a held-out fifth.")
@click.option("--class-weight", type=click.Choice(["balanced"]), help="Make rare classes count.")
@click.option("--scoring", help="A scikit-learn scorer to choose the best epoch by.")
@click.option("--split-by", help="Tables: hold out the rows that are latest in this column.")
@click.option("--layers", help='Arrays: such as "conv32 pool conv64 pool dropout0.5 128".')
@click.option("--augment", type=click.Choice(["shift", "flip", "none"]), multiple=True)
@click.option("--grid-rank", type=click.IntRange(1, 3), help="1: signals, 2: images, 3: volumes.")
@click.option("--channels-first", is_flag=True, help="Each example's first axis is its channels.")
@table_options
@JSON
def train(**options: Any) -> None:
    """Train a network on DATA and score it on rows that it has not seen.

    DATA is a table (CSV, TSV, Parquet, xlsx), an .npz file, a folder of IDX files, or a folder
    with a sub-folder of images per class.
    """
    from brisknet.cli.problem import TrainOptions
    from brisknet.cli.train import run_train

    run_train(TrainOptions(**options))


@main.command()
@click.argument("model", type=EXISTING)
@click.argument("data", type=EXISTING)
@click.option("-o", "--output", type=NEW_FILE, help="A CSV, TSV, Parquet or xlsx file to write.")
@click.option("--proba", is_flag=True, help="Add each class's probability.")
@click.option("--threshold", type=click.FloatRange(0, 1), help="For the second of two classes.")
@click.option("--keep", multiple=True, help="A column to copy to the output. May be repeated.")
@click.option("--strict", is_flag=True, help="Fail if a column has far more gaps than in training.")
@table_options
def predict(**options: Any) -> None:
    """Write one row of predictions for each row of DATA."""
    from brisknet.cli.predict import PredictOptions, run_predict

    run_predict(PredictOptions(**options))


@main.command()
@click.argument("model", type=EXISTING)
@click.argument("data", type=EXISTING)
@click.option("--target", help="The column with the truth, if not the one used in training.")
@table_options
@JSON
def evaluate(model: Path, data: Path, target: str | None, spelling: Any, as_json: bool) -> None:
    """Score a MODEL on labelled DATA."""
    from brisknet.cli.evaluate import evaluate
    from brisknet.cli.output import show

    show(evaluate(brisknet.load(model), data, spelling, target), as_json)


@main.command()
@click.argument("model", type=EXISTING)
@click.argument("output", type=NEW_FILE)
def export(model: Path, output: Path) -> None:
    """Write a MODEL, with its scaling and encoding, as an ONNX file."""
    from brisknet.cli.output import check_destination

    check_destination(output, [model], [".onnx"])
    brisknet.load(model).to_onnx(output)


@main.command()
@click.argument("model", type=EXISTING, required=False)
@JSON
def info(model: Path | None, as_json: bool) -> None:
    """Describe a MODEL, or this machine's instruction set, threads and cache."""
    from brisknet.cli.info import describe_machine, describe_model
    from brisknet.cli.output import show

    show(describe_model(model) if model else describe_machine(), as_json)
