import gzip
import io
import sys

import pytest

from tests.sources.reading import moment, read, row_numbers
from truefit.errors import DataError, LimitError, OptionError
from truefit.sources import open_source

CLEAN = "size,city,sold\n1.5,Zürich,2024-01-31\n-20,Nîmes,2024-02-01\n,Zürich,2024-02-02\n"
EXPECTED = {
    "size": [1.5, -20, None],
    "city": ["Zürich", "Nîmes", "Zürich"],
    "sold": [moment(2024, 1, 31), moment(2024, 2, 1), moment(2024, 2, 2)],
}
UNTIDY = {
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "doubled cr": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.strip(),
    "semicolons": CLEAN.replace(",", ";").replace(".", ","),
    "stated delimiter": "sep=|\n" + CLEAN.replace(",", "|"),
    "tabs": CLEAN.replace(",", "\t"),
    "aligned": "# " + CLEAN.replace("\n,", "\nNA,").replace(",", "    ").replace("\n", "\n  "),
    "padded": CLEAN.replace(",", " , "),
    "title": "Sales, by city\n\n" + CLEAN,
    "padded title": "Sales,,\nExported:,2024-03-01,\n,,\n" + CLEAN,
    "group names": "House,,Sale\n" + CLEAN,
    "empty rows": CLEAN.replace("\n-", "\n\n  \n,,\n-") + ",,\n\n",
    "empty columns": "".join(f",{line},\n" for line in CLEAN.splitlines()),
    "rows end in a delimiter": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "header ends in a delimiter": CLEAN.replace("\n", ",\n", 1),
    "row names": "".join(f"{index or ''},{line}\n" for index, line in enumerate(CLEAN.splitlines())),
    "gzip": gzip.compress(CLEAN.encode()),
    **{name: CLEAN.encode(name) for name in ("cp1252", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")},
}


@pytest.mark.parametrize("content", UNTIDY.values(), ids=UNTIDY)
def test_untidy_files_give_the_clean_result(text_file, content):
    assert read(text_file(content, "data [1].CSV")) == EXPECTED


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("x\n1,5\n2,25\n", {"x": [1.5, 2.25]}),
        ("x y\n1,5 2\n2,5 3\n", {"x": [1.5, 2.5], "y": [2, 3]}),
        ('living area\n1\n""\n3\n', {"living area": [1, None, 3]}),
        ("city\nNew York\nSan Jose\n", {"city": ["New York", "San Jose"]}),
        ("sold on\n31 Jan 2024\n13 Feb 2024\n", {"sold on": [moment(2024, 1, 31), moment(2024, 2, 13)]}),
        ("a, kg;b, m\n1,5;2,5\n3,5;4,5\n", {"a, kg": [1.5, 3.5], "b, m": [2.5, 4.5]}),
        ("x,tags\n1,a;b\n2,c;d\n", {"x": [1, 2], "tags": ["a;b", "c;d"]}),
        ('x,note\n1,"a\nb\nc\nd"\n2,5" pipe\n', {"x": [1, 2], "note": ["a\nb\nc\nd", '5" pipe']}),
        ('"x" "y"\n"1" 5 6\n"2" 7 8\n', {"x": [5, 7], "y": [6, 8]}),
        ("land,2019,2020\na,NA,NA\nb,1,2\n", {"land": ["a", "b"], "2019": [None, 1], "2020": [None, 2]}),
        ("g,h\na,\n\nb,c\nd,e\n", {"g": ["a", "b", "d"], "h": [None, "c", "e"]}),
        ("x,y\n", {"x": [], "y": []}),
    ],
)
def test_awkward_shapes(text_file, content, expected):
    assert read(text_file(content)) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n,,\n", "is empty"),
        ("x,y\n1,2\n3\n4,5\n", "1 cell in row 3 .*truncated"),
        ("x,y\n1,2\n3,4,5\n6,7\n", "3 cells in row 3"),
        ("x,y\n1,5,2\n3,5,4\n", "3 cells in row 2"),
        ("x,y\n1,2\n3,5,\n6,7\n", "3 cells in row 3"),
        ('x,y\n1,2\n3,"open\n4,5\n', "row 3 .*quote"),
        ("x,y,x \n1,2,3\n", "Duplicate name: columns 1, 3"),
        ("x,y\nkg,m\n1,2\n3,4\n", r"'x', row 2 of .*data.csv: 'kg'.*row of units"),
        ("x,y\n1,2\n3,4\n\nx,y\n5,6\n", "row 5 .*'x' is not a number"),
        (gzip.compress(CLEAN.encode())[:-9], "truncated"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "data.csv"),
    ],
)
def test_broken_files(text_file, content, message):
    with pytest.raises(DataError, match=message):
        read(text_file(content), "x", "y")


SHOPS = "shop,x,y\na,1,10.5\nb,2,20\nc,4,31\nd,8,39\ne,3,12\n"
TOWNS = "town,x,y\na,101,10.5\na,202,20\na,404,31.1\na,800,39\na,301,12\n"


@pytest.mark.parametrize(
    ("content", "row"),
    [
        (SHOPS + "Total,18,112.5\n", 7),
        (SHOPS + "\nTOTAL:,,113\n", 8),
        (SHOPS + "Total,17,101\n", 7),
        (SHOPS + "Average,3.6,22.5\nMax,8,39\n", 7),
        (SHOPS + "Max,8,39\n", 7),
        (SHOPS + "Min:,1,10.5\nMax:,8,39\n", 7),
        (SHOPS + "Std. dev.,2.7,12.3\n", 7),
        (SHOPS + "SD,2.42,11\n", 7),
        (SHOPS + "Min,1,10.5\nMax,8,39\nRange,7,28.5\n", 7),
        (SHOPS + "Count,5,5\n", 7),
        (SHOPS + "Yhteensä,18,112.5\n", 7),
        (TOWNS + ",361.6,22.52\n", 7),
        (TOWNS + ",1808,112.6\n,361.6,22.52\n", 7),
        (TOWNS + ",361.6,113\n", 7),
        (TOWNS + "a Ergebnis,1808,112.6\nb,1,2\nb,3,4\n", 7),
        (SHOPS + "North total,18,112.5\nf,1,2\n", 7),
        (SHOPS.replace("c,", "Subtotal,3,30.5\nc,"), 4),
        (SHOPS.replace("a,", "Total,18,112.5\na,"), 2),
    ],
)
def test_summary_rows_are_refused_wherever_their_label_is(text_file, content, row):
    with pytest.raises(DataError, match=f"row {row} .*total or average row"):
        read(text_file(content), "x", "y")


@pytest.mark.parametrize(
    "content",
    [
        SHOPS + "Total,5,17\n",
        SHOPS + "Average,7,35\n",
        SHOPS + "Max,8,40\n",
        SHOPS + "Max,,20\n",
        "state,x,y\nIA,1,1\nMN,3,2\nND,5,4\nNE,2,3\nSD,2,1\n",
        SHOPS.replace("b,", "N,") + "N,5,5\n",
        SHOPS.replace("c,4,31", "Total,3,25"),
        SHOPS.replace("b,", "Average,") + "Average,3.6,22.5\n",
        "shop,x,y\nAverage,1,\n",
        "x,y\n0,0\n5,0.101\n10,0.199\n15,0.302\n20,0.4\n50,1.002\n100,2.01\n",
        "note,x,y\nok,1,5\nok,2,4\nok,3,1\nok,4,2\nok,5,3\n,3,3\n",
    ],
)
def test_categories_named_like_summaries_are_data(text_file, content):
    assert len(read(text_file(content), "x", "y")["x"]) == content.count("\n") - 1


def test_rows_are_numbered_by_line(text_file):
    assert row_numbers(text_file('Title\n\nx,note\n1,"a\nb"\n\n2,c\n'), "x") == [4, 7]


def test_standard_input_can_be_read_twice(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode())))
    source = open_source("-")
    assert read(source) == read(source) == EXPECTED


def test_options(text_file):
    path = text_file("x:g\n1:Омск\n", encoding="cp1251")
    assert read(path, encoding="cp1251", delimiter=":") == {"x": [1], "g": ["Омск"]}
    with pytest.raises(DataError, match=r"not valid utf-8.*--encoding"):
        read(path, encoding="utf-8")
    for option in (
        {"encoding": "klingon"},
        {"decimal": ";"},
        {"delimiter": "ab"},
        {"sheet": "a"},
        {"dayfirst": 1},
    ):
        with pytest.raises(OptionError):
            read(path, **option)


def test_paths_that_are_not_files(text_file, tmp_path):
    text_file(CLEAN)
    cases = {
        tmp_path / "dta.csv": "Did you mean 'data.csv'",
        tmp_path: "folder",
        "https://localhost/a.csv": "URL",
    }
    for path, message in cases.items():
        with pytest.raises(DataError, match=message):
            open_source(path)


def test_files_are_matched_by_name(text_file, tmp_path):
    paths = [text_file("x,y\n1,2\n", "a.csv"), text_file("Y;X\n4,5;3\n", "b.csv")]
    assert read(paths) == {"x": [1, 3], "y": [2, 4.5]}
    assert open_source(tmp_path.glob("*.csv")).rereadable
    with pytest.raises(DataError, match=r"no column 'y' in .*c\.csv"):
        read([*paths, text_file("x\n1\n", "c.csv")])


def test_reference_files(shared):
    with pytest.raises(DataError, match=r"'speed', row 19 .*'7O.5'"):
        read(shared / "cases/stray_text.csv")
    sheet, text = (read(shared / "reference/r" / name, "MEDV") for name in ("boston_data.xlsx", "boston.csv"))
    assert sheet == text and len(text["MEDV"]) == 506


def test_months_with_short_years_are_dates_unless_they_may_be_days(text_file):
    months = text_file("m\nNov-24\nDec-24\nJan-25\n")
    assert read(months)["m"] == [moment(2024, 11, 1), moment(2024, 12, 1), moment(2025, 1, 1)]
    days = text_file("m\nJan-24\nJan-25\nJan-26\n")
    with pytest.raises(DataError, match=r"row 2 .*a day or a year"):
        read(days)
    assert read(days, ("m", "label"))["m"] == ["Jan-24", "Jan-25", "Jan-26"]


def test_a_first_line_of_millions_of_cells_is_refused(text_file):
    with pytest.raises(LimitError, match="Is this a table"):
        read(text_file("a," * 2_100_000))


def test_a_column_of_the_wrong_kind_is_not_called_a_typo(text_file):
    with pytest.raises(DataError, match="needs numbers here"):
        read(text_file(SHOPS), ("shop", "number"))


def test_a_date_may_start_with_its_weekday(text_file):
    dates = text_file('d,x\n"Wednesday, January 31, 2024",1\nThu 1 Feb 2024,2\n"Friday, 2 February 2024",3\n')
    assert read(dates)["d"] == [moment(2024, 1, 31), moment(2024, 2, 1), moment(2024, 2, 2)]


def test_a_repeated_header_is_named(text_file):
    with pytest.raises(DataError, match=r"row 7 .*repeated header"):
        read(text_file(SHOPS + SHOPS), "x")
