"""The options that settle what a table's file leaves ambiguous."""

import codecs
import re
from dataclasses import dataclass

from brisknet.checks import one_of

USUAL_NA = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "?", "<NA>", "\\N")


@dataclass(frozen=True)
class Spelling:
    """`na` marks missing values in every column. In text columns it replaces the usual marks."""

    sep: str | None = None
    decimal: str | None = None
    date_format: str | None = None
    encoding: str | None = None
    na: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        sep = "\t" if self.sep in ("\\t", "tab") else self.sep
        if sep is not None and (len(sep) != 1 or sep in '"\r\n'):
            raise ValueError(f"--sep must be one character, or 'tab'; got {sep!r}.")
        one_of(None, ".", ",").check("--decimal", self.decimal)
        try:
            codecs.encode("", self.encoding or "utf-8").decode(self.encoding or "utf-8")
        except LookupError, TypeError, AttributeError:
            raise ValueError(
                f"--encoding {self.encoding!r} is not a known text encoding."
            ) from None
        object.__setattr__(self, "sep", sep)
        object.__setattr__(
            self, "na", (self.na,) if isinstance(self.na, str) else tuple(map(str, self.na))
        )

    @property
    def missing_marks(self) -> tuple[str, ...]:
        return ("", *(self.na or USUAL_NA))

    @property
    def missing_numbers(self) -> list[float]:
        """The marks that are numbers, since -999 may also be written -999.0, or stored as one."""
        return [float(mark) for mark in self.na if re.fullmatch(r"[-+]?\d+(\.\d+)?", mark)]
