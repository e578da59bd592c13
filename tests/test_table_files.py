"""Tables as people really save them."""

import csv
import io
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pytest

from brisknet import read_table
from brisknet.io import cells
from brisknet.io.writing import write_table

HEADER = ["name", "price", "count", "day", "sold"]
ROWS = [
    ["Zoë, Ltd", "1234.5", "3", "2024-01-31", "true"],
    ["Åke", "-0.25", "", "2024-02-03", "false"],
    ["Åke", "", "1200", "2023-12-01", "true"],
]
CLEAN = pd.DataFrame(
    {
        "name": ["Zoë, Ltd", "Åke", "Åke"],
        "price": [1234.5, -0.25, np.nan],
        "count": [3, np.nan, 1200],
        "day": np.array(["2024-01-31", "2024-02-03", "2023-12-01"], "M8[us]"),
        "sold": [True, False, True],
    }
)


def text_of(rows=(HEADER, *ROWS), **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


def with_column(name, values, **dialect):
    at = HEADER.index(name)
    rows = [[*row[:at], value, *row[at + 1 :]] for row, value in zip(ROWS, values, strict=True)]
    return text_of([HEADER, *rows], **dialect)


@pytest.fixture
def read(tmp_path):
    def read_text(content, **options):
        (tmp_path / "t.csv").write_bytes(
            content if isinstance(content, bytes) else content.encode()
        )
        return read_table(tmp_path / "t.csv", **options)

    return read_text


@pytest.mark.parametrize(
    "text",
    [
        text_of(),
        text_of().rstrip(),
        "\ufeff" + text_of(lineterminator="\r\n", quoting=csv.QUOTE_ALL),
        text_of(lineterminator="\r"),
        text_of(delimiter="\t"),
        "sep=;\n" + text_of(delimiter=";"),
        "Sales, 2024\nExported on Monday\n\n" + text_of(),
        text_of([["Sales", "", "", "", ""], HEADER, [], ROWS[0], [""] * 5, *ROWS[1:], []]),
        text_of([[*row, ""] for row in (HEADER, *ROWS)]),
        text_of(delimiter="|").replace("|", " | "),
        text_of().replace("ë", "e\u0308").replace("true", "TRUE"),
        with_column("price", ["1.234,5", "-0,25", "NA"], delimiter=";"),
        with_column("price", ["$1,234.50", "($0.25)", "?"]),
        with_column("price", ["1 234,5 €", "\N{MINUS SIGN}0,25 €", "#N/A"]),
        with_column("price", ["123450%", "-25%", "-"]),
        with_column("count", ["3.0", "n/a", "1,200"]),
        with_column("day", ["31/01/2024", "03/02/2024", "01/12/2023"]),
        with_column("day", ["1/31/24", "2/3/24", "12/1/23"]),
        with_column("day", ["31.01.2024", "03.02.2024", "01.12.2023"]),
        with_column("day", ["Jan 31, 2024", "3 February 2024", "01-Dec-2023"]),
        with_column("day", ["2024/01/31", "2024/2/3", "2023-12-01T01:00:00+01:00"]),
    ],
)
def test_ordinary_files_read_as_the_clean_one(text, read):
    pd.testing.assert_frame_equal(read(text), CLEAN)


def test_other_formats_and_no_header(read, tmp_path):
    CLEAN.to_parquet(tmp_path / "t.parquet")
    CLEAN.to_excel(tmp_path / "t.XLSX", index=False, startrow=2, engine="openpyxl")
    for name in ("t.parquet", "t.XLSX"):
        pd.testing.assert_frame_equal(read_table(tmp_path / name), CLEAN)
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-30])
        with pytest.raises(ValueError, match="truncated"):
            read_table(tmp_path / name)
    pd.testing.assert_frame_equal(read(text_of(ROWS)), CLEAN.set_axis(list("01234"), axis=1))
    assert list(read("country,2019,2020\nPeru,7,8\nChad,3,1\n")) == ["country", "2019", "2020"]
    assert list(read(",a\n0,5\n1,6\n")) == ["Unnamed: 0", "a"]


def test_codes_and_mixed_columns_stay_text(read):
    found = read("zip,doors,card\n01234,2,12345678901234567\n98765,5more,12345678901234568\n")
    assert found.to_numpy().tolist() == [
        ["01234", "2", "12345678901234567"],
        ["98765", "5more", "12345678901234568"],
    ]


@pytest.mark.parametrize(
    ("content", "message", "options", "value"),
    [
        (
            "a;b\nx;1.234\n",
            r"line 2, column 'b': '1.234' is ambiguous.*--decimal",
            {"decimal": ","},
            1234,
        ),
        ('a,b\nx,"1,234"\n', "--decimal", {"decimal": ","}, 1.234),
        (
            "a,b\nx,01/02/2024\n",
            "--date-format",
            {"date_format": "%d/%m/%Y"},
            pd.Timestamp("2024-02-01"),
        ),
        ("a,b\n1,é\n".encode("cp1252"), "--encoding", {"encoding": "cp1252"}, "é"),
        ("a,b\n1,é\n".encode("utf-16"), "--encoding", {"encoding": "utf-16"}, "é"),
        ("b\n1,5\n2,5\n", "--sep", {"sep": ";"}, 1.5),
        (
            "a,b\n" + "x,1\n" * 500 + "x,unknown\n",
            r"line 502, column 'b': 'unknown'.*--na",
            {"na": "unknown"},
            1,
        ),
        (
            "a,b\n" + "x,1\n" * 500 + "x,y\n" * 900,
            "line 502.*--type b=category",
            {"column_types": {"b": "category"}},
            "1",
        ),
    ],
    ids=range(8),
)
def test_ambiguity_is_named_with_the_option_that_settles_it(content, message, options, value, read):
    with pytest.raises(ValueError, match=message):
        read(content)
    assert read(content, **options)["b"][0] == value


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "header, but no rows"),
        ("a,b,a\n1,2,3\n", r"duplicate header 'a', in columns \[1, 3\]"),
        (text_of()[:-18], "line 4: 3 cells.*truncated"),
        (text_of() + '"Bob, ', "line 5: a quote is never closed"),
        (text_of() + "a,1,2,2024-01-01,true,extra\n", "line 5: 6 cells"),
        ('a\tb\n1\t"Good, he said\n2\tfine\n3\ta 12" pizza\n', "line 2: a quote.*up to line 4"),
        ("a,b\n" + "x,13/01/2024\n" + "x,14/01/2024\n" + "x,01/15/2024\n", "line 4"),
    ],
)
def test_a_broken_file_is_named_with_its_line(text, message, read):
    with pytest.raises(ValueError, match=message):
        read(text)


@pytest.mark.parametrize(
    "footer",
    [
        "Total,1234.25,1203,,\n",
        "Gesamtergebnis,1234.25,1203,,\n",
        "Sum:,1234.25,1203,,\nAverage,617,601,,\n\nSource: the till\n",
    ],
)
def test_totals_are_left_out_and_said_to_be(footer, read):
    with pytest.warns(UserWarning, match="line 5"):
        pd.testing.assert_frame_equal(read(text_of() + footer), CLEAN)


def test_a_value_called_total_is_kept(read):
    assert read("plan,n\nTotal,1\nBasic,2\nTotal,3\n").n.tolist() == [1, 2, 3]


def test_a_last_row_called_total_is_data_if_it_looks_like_the_others(read):
    found = read("brand,fuel,price\nAral,diesel,1.7\nEsso,petrol,1.8\nTotal,diesel,1.9\n")
    assert found.brand.tolist() == ["Aral", "Esso", "Total"]
    with pytest.raises(ValueError, match="line 4: the row 'Total' is ambiguous"):
        read("brand,price\nAral,1.7\nEsso,1.8\nTotal,1.75\n")


@pytest.mark.parametrize(
    ("rows", "totals"),
    [
        ("a,x,1\nb,y,-3\n", "Total,all,-2"),
        ("a,x,1\nb,y,3\n", "Total,,2"),
        ("1,x,1\n2,y,3\n", "Total,all,2"),
        ("a,x,2\n" * 300, "Total,all,600"),
    ],
    ids=["a sum", "a gap", "among numbers", "beyond the sample"],
)
def test_signs_of_totals(rows, totals, read):
    with pytest.warns(UserWarning, match="as totals"):
        assert len(read(f"name,kind,n\n{rows}{totals}\n")) == rows.count("\n")


def test_short_dates_that_may_start_with_the_year_are_not_guessed(read):
    text = "day,n\n24-01-15,1\n24-02-03,2\n25-01-28,3\n"
    with pytest.raises(ValueError, match=r"line 2, column 'day'.*year may come first"):
        read(text)
    assert read(text, date_format="%y-%m-%d").day[0] == pd.Timestamp("2024-01-15")
    assert read("day,n\n15-01-24,1\n03-02-24,2\n28-01-25,3\n").day[0] == pd.Timestamp("2024-01-15")


def test_cells_merged_down_a_column_give_their_value_to_each_row(tmp_path, monkeypatch):
    monkeypatch.setattr(cells, "XML_BYTES", 7)
    frame = pd.DataFrame({"city": [*"aaabbc"], "shop": [*"uvwxyz"], "n": [1, 2, np.nan, 4, 5, 6]})
    frame.set_index(["city", "shop"]).to_excel(tmp_path / "t.xlsx", merge_cells=True)
    assert openpyxl.load_workbook(tmp_path / "t.xlsx").active["A3"].value is None
    pd.testing.assert_frame_equal(read_table(tmp_path / "t.xlsx"), frame)


def test_a_quoted_cell_may_span_lines(read):
    found = read('a,b\n"one,\n""two""",1\n"x\ny\nz" ,2\nlast,3\n')
    assert found.a.tolist() == ['one,\n"two"', "x\ny\nz", "last"]


def test_row_names_as_r_writes_them_shift_no_column(read):
    found = read('"height"\t"age"\t"weight"\n"1"\t171\t48\t67.5\n"2"\t168\t29\t71.2\n')
    assert (found.height.tolist(), found.weight.tolist()) == ([171, 168], [67.5, 71.2])


@pytest.mark.parametrize(
    ("top", "is_header"),
    [
        ("400,410,420,430", True),
        ("7.5,5,2.5,0", True),
        ("3,4,8,9,15,16,20,31,32,40", True),
        ("0,1,2", True),
        ("3,4,8,9", False),
        ("1,2,3", False),
    ],
)
def test_numbers_in_order_are_names(top, is_header, read, rng):
    body = rng.normal(size=(5, top.count(",") + 1)).round(2)
    assert len(read(f"{top}\n{text_of(body.tolist())}")) == 5 + (not is_header)


def test_a_sheets_numbers_keep_their_value_beside_decimal_commas(tmp_path):
    frame = pd.DataFrame({"typed": ["1,5", "2,25"], "stored": [1.125, 1.875]})
    frame.to_excel(tmp_path / "t.xlsx", index=False)
    for options in ({}, {"decimal": ","}):
        found = read_table(tmp_path / "t.xlsx", **options)
        assert found.to_numpy().tolist() == [[1.5, 1.125], [2.25, 1.875]]


@pytest.mark.parametrize(("suffix", "writer"), [("csv",) * 2, ("xlsx", "excel"), ("parquet",) * 2])
def test_options_mean_the_same_in_every_format(suffix, writer, tmp_path):
    frame = pd.DataFrame({"x": [1.5, -999], "day": ["01/02/2024", "-999"]})
    getattr(frame, f"to_{writer}")(tmp_path / f"t.{suffix}", index=False)
    found = read_table(tmp_path / f"t.{suffix}", na="-999", date_format="%d/%m/%Y")
    assert found.iloc[0].tolist() == [1.5, pd.Timestamp("2024-02-01")]
    assert found.iloc[1].isna().all()


def test_parquets_own_types_become_plain_ones(tmp_path):
    day = pd.Timestamp("2024-02-01")
    stored = [Decimal("1.25"), Decimal(10**17 + 1), day.date(), pd.Timedelta(minutes=2), [7], "NA"]
    pd.DataFrame([stored], columns=list("abcdef")).to_parquet(tmp_path / "t.parquet")
    found = read_table(tmp_path / "t.parquet")
    assert found.iloc[0].tolist() == [1.25, 10**17 + 1, day, 120, "[7]", "NA"]
    assert [each.kind for each in found.dtypes[:4]] == list("fiMf")


def test_formulas_stay_text_and_nothing_else_changes():
    risky, safe = (
        ["=1+1", "+cmd|x", "-2+3", "@SUM(A1)", " =A1"],
        ["-5", "+1.5e3", "-1,5", "<=50K", "A+", "-", "a=b"],
    )
    frame, files = (
        pd.DataFrame({"=h": risky + safe, "n": -1.5}),
        {".csv": io.BytesIO(), ".xlsx": io.BytesIO()},
    )
    for suffix, file in files.items():
        write_table([frame[:3], frame[3:]], file, suffix)
    rows = list(csv.reader(io.StringIO(files[".csv"].getvalue().decode())))
    assert rows == [
        ["'=h", "n"],
        *([f"'{each}", "-1.5"] for each in risky),
        *([each, "-1.5"] for each in safe),
    ]
    texts, numbers = openpyxl.load_workbook(files[".xlsx"]).active.columns
    assert [(cell.value, cell.data_type) for cell in texts] == [
        (each, "s") for each in ["=h", *risky, *safe]
    ]
    assert numbers[1].value == -1.5
