"""Finding the totals, and any notes under them, at the end of a table."""

import re

from brisknet.io.cells import Row

MOST_ROWS = 6
TOTAL = re.compile(
    r"(grand )?(totals?|sum)|gesamt(ergebnis|summe)?|summe|total g[eé]n[eé]ral|total geral"
    r"|totale( complessivo)?|(eind)?totaal|razem|(общий )?итого?|[合总総][计計]",
    re.IGNORECASE,
)
OTHER_SUMMARY = re.compile("average|mean|median|count|min(imum)?|max(imum)?", re.IGNORECASE)


def _filled(row: Row) -> list[str]:
    return [cell.strip() for cell in row[1] if cell.strip()]


def _label(row: Row) -> str:
    return _filled(row)[0].rstrip(": ")


def without_footer(last: list[Row], first: list[Row]) -> list[Row]:
    """The `last` rows, up to one of totals. A word that the `first` rows have too is a value."""
    for index, row in enumerate(last):
        earlier = [each for each in (*first, *last) if each[0] < row[0]]
        is_totals = TOTAL.fullmatch(_label(row)) and _label(row) not in map(_label, earlier)
        ends_the_table = all(
            len(_filled(each)) == 1 or OTHER_SUMMARY.fullmatch(_label(each))
            for each in last[index + 1 :]
        )
        if earlier and is_totals and len(_filled(row)) > 1 and ends_the_table:
            return last[:index]
    return last
