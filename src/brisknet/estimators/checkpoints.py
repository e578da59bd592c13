"""A fit's entry in a folder of checkpoints."""

import os
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from brisknet.estimators.fingerprints import fingerprint, settings_fingerprints
from brisknet.estimators.saving import RECORDS
from brisknet.files import remove_drafts
from brisknet.io.model_file import read_model_file, write_model_file
from brisknet.training.ranks import ALONE, Ranks

# Saving may take this long, and beyond that this share of the fit's time.
FREE_SECONDS, SHARE_OF_TIME = 0.25, 0.05


class Checkpoint:
    """The entry is named by the estimator's settings and by `facts`, which describe the data.

    `saved` is what it held, if anything. Only the first rank touches the disk.
    """

    def __init__(self, estimator: Any, facts: list[Any], ranks: Ranks = ALONE) -> None:
        described = [settings_fingerprints(estimator), *map(fingerprint, facts)]
        self._key = fingerprint(ranks.gather(fingerprint(described)))
        self._path = Path(estimator.checkpoint) / f"{self._key}.checkpoint"
        self._writes = ranks.rank == 0
        self._began, self._seconds_spent, self._has_warned = time.perf_counter(), 0.0, False
        self.saved: dict[str, Any] | None = ranks.first(self._open() if self._writes else None)

    def _open(self) -> dict[str, Any] | None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        if not os.access(self._path.parent, os.W_OK | os.X_OK):
            raise PermissionError(f"Checkpoints cannot be written to {self._path.parent}.")
        remove_drafts(self._path)
        if not self._path.exists():
            return None
        try:
            key, saved = read_model_file(
                self._path, RECORDS, lambda found: (found["key"], found["fit"])
            )
            if key != self._key:
                raise ValueError(f"{self._path} belongs to other data or settings.")
        except ValueError as error:
            raise ValueError(f"{error} To train from the start, remove that file.") from None
        return dict(saved)

    def saver(self, snapshot: Callable[[], dict[str, Any]]) -> Callable[[bool], None]:
        """A function to call at every chance, with whether it is the last."""

        def save(is_last: bool) -> None:
            now = time.perf_counter()
            is_due = self._seconds_spent < FREE_SECONDS + SHARE_OF_TIME * (now - self._began)
            if self._writes and (is_due or is_last):
                self._write(snapshot())
                self._seconds_spent += time.perf_counter() - now

        return save

    def _write(self, snapshot: dict[str, Any]) -> None:
        try:
            write_model_file(self._path, {"key": self._key, "fit": snapshot}, RECORDS)
        except OSError as error:
            # Stopping would lose the very training that the checkpoint is there to keep.
            if not self._has_warned:
                warnings.warn(f"Training goes on, but a checkpoint failed: {error}", stacklevel=2)
            self._has_warned = True
