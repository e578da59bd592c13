"""Results go to standard output, for people or as JSON. Everything else goes to standard error."""

import json
import math
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from brisknet.training.progress import say

# A name with one of these promises its format, and is a slip if something else is to be written.
FORMATS = ".brisk .csv .gz .html .json .npy .npz .ods .onnx .parquet .pq .tsv .xls .xlsx .zip"


class Report(NamedTuple):
    text: str
    fields: dict[str, Any]


def _strict(value: Any) -> Any:
    """JSON has no NaN."""
    if isinstance(value, dict):
        return {key: _strict(each) for key, each in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value


def show(report: Report, as_json: bool) -> None:
    say(json.dumps(_strict(report.fields), indent=2) if as_json else report.text, sys.stdout)


def tell(message: str) -> None:
    say(message, sys.stderr)


def check_destination(
    output: Path | None, inputs: Sequence[Path | None], suffixes: Sequence[str]
) -> None:
    """Before any work, so that none is lost to a mistyped path."""
    if output is None:
        return
    if not output.resolve().parent.is_dir():
        raise ValueError(f"Cannot write {output}: there is no folder {output.parent}.")
    for path in filter(None, inputs):
        is_inside = (
            path.is_dir()
            and output.suffix != ".brisk"
            and output.resolve().is_relative_to(path.resolve())
        )
        if output.exists() and (is_inside or output.samefile(path)):
            raise ValueError(f"Writing {output} would overwrite the input. Choose another name.")
    if output.suffix.lower() in set(FORMATS.split()).difference(suffixes):
        raise ValueError(f"Cannot write {output}: the format must be {' or '.join(suffixes)}.")
