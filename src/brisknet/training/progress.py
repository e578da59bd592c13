"""Showing a fit's progress: a bar for people, and scikit-learn's plain lines for logs."""

import os
import sys
from pathlib import Path
from typing import TextIO


def say(message: str, stream: TextIO) -> None:
    """Training goes on when its reader does not, as with `| head`."""
    try:
        print(message, file=stream, flush=True)
    except BrokenPipeError:
        # What is left in the buffer would fail again when Python exits.
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())


class Progress:
    """Says nothing."""

    def epoch(self, number: int, loss: float, val_score: float | None) -> None:
        pass

    def note(self, message: str) -> None:
        pass

    def close(self) -> None:
        pass


class _Lines(Progress):
    def epoch(self, number: int, loss: float, val_score: float | None) -> None:
        self.note(f"Iteration {number}, loss = {loss:.8f}")
        if val_score is not None:
            self.note(f"Validation score: {val_score:f}")

    def note(self, message: str) -> None:
        say(message, sys.stdout)


class _Bar(Progress):
    def __init__(self, epochs: int, done: int) -> None:
        from tqdm import tqdm

        self._bar = tqdm(total=epochs, initial=done, unit="epoch", file=sys.stdout)

    def epoch(self, number: int, loss: float, val_score: float | None) -> None:
        validation = "" if val_score is None else f", validation score {val_score:.4f}"
        self._bar.set_postfix_str(f"loss {loss:.4g}{validation}", refresh=False)
        self._bar.update()

    def note(self, message: str) -> None:
        self._bar.write(message, file=sys.stdout)

    def close(self) -> None:
        self._bar.close()


def is_watched() -> bool:
    """Whether output goes to a notebook or a terminal."""
    return "ipykernel" in sys.modules or bool(sys.stdout and sys.stdout.isatty())


def progress_for(verbose: int, epochs: int, done: int) -> Progress:
    """`done` epochs were found in a checkpoint."""
    if not verbose:
        return Progress()
    progress = _Bar(epochs, done) if is_watched() else _Lines()
    if done:
        progress.note(f"Resuming from the checkpoint after {done} epoch(s).")
    return progress
