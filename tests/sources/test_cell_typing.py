from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import truefit as tf
from tests.sources.reading import moment, read
from truefit.errors import DataError, TruefitError


@pytest.fixture
def column(text_file):
    """Reads cells as a column of a semicolon file, which implies no decimal mark."""

    def read_cells(cells, kind=None, **options):
        path = text_file("x;id\n" + "".join(f"{cell};r\n" for cell in cells))
        return read(path, ("x", kind) if kind else "x", **options)["x"]

    return read_cells


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,5", "1.234", "2.000,25"], [1.5, 1234, 2000.25]),
        (["1,234", "2.5", "1,23,456"], [1234, 2.5, 123456]),
        (["1.234", "0.125"], [1.234, 0.125]),
        (["1 234,5", "1\u202f000", "1’000"], [1234.5, 1000, 1000]),
        (["$1,200.50", "-$3", "$-3", "($4)", "$ (4)", "0"], [1200.5, -3, -3, -4, -4, 0]),
        (["12,5 €", "3 €"], [12.5, 3]),
        (["12%", "7.5 %"], [12, 7.5]),
        (["−3", "3-", "+1e3", "１２", ".5", "5."], [-3, -3, 1000, 12, 0.5, 5]),
        (["1", "NA", "n/a", "null", "None", "-", "#N/A", ".", " "], [1] + [None] * 8),
        (["1", "inf", "-Infinity"], [1, float("inf"), -float("inf")]),
    ],
)
def test_numbers(column, cells, values):
    assert column(cells) == values


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["12", "1.234"], r"row 3 .*'1.234' is ambiguous.*--decimal"),
        (["1,234", "12"], r"row 2 .*'1,234' is ambiguous"),
        (["1,234", "2,345", "3,456", "2.5"], "ambiguous"),
        (["1.5", "2.5", "3,5"], "'3,5' does not fit"),
        (["$1", "$2", "€3"], "'€3' differs"),
        (["10%", "20%", "0.3"], "'0.3' differs"),
        (["0.1", "0.2", "30%"], "'30%' differs"),
        (["<0.01"] * 9 + ["1", "2"], "'<0.01' is not a number"),
        *(
            (["1", "2", bad], "row 4 .* is not a number")
            for bad in ("1_0", "10²", "1,2,3", "--1", "TRUE", "0x1")
        ),
        (["01/02/2024", "03/04/2024"], "'01/02/2024' is ambiguous.*--dayfirst"),
        (["13/02/2024", "14/02/2024", "02/13/2024"], "'02/13/2024' is not a date with the day first"),
        (["2024-01-01", "2024-01-02", "2024-02-30"], "'2024-02-30' is not a date"),
        (["a", "b", "#REF!"], "spreadsheet error"),
    ],
)
def test_doubtful_cells_are_errors(column, cells, message):
    with pytest.raises(DataError, match=message):
        column(cells)


def test_options_and_other_columns_settle_doubts(column, text_file):
    assert column(["1.234"], decimal=",") == [1234]
    assert column(["1.234"], decimal=".") == [1.234]
    assert column(["01/02/2024"], dayfirst=False) == [moment(2024, 1, 2)]
    assert read(text_file("x;y\n1.234;2,5\n")) == {"x": [1234], "y": [2.5]}
    assert read(text_file("x,y\n1.234,2\n")) == {"x": [1.234], "y": [2]}
    assert read(text_file('x,y\n"1,234",2.5\n')) == {"x": [1234], "y": [2.5]}
    with pytest.raises(DataError, match="ambiguous"):
        read(text_file('x,y\n1.234,"2,5"\n'))


@pytest.mark.parametrize(
    "text",
    [
        "2024-01-31",
        "2024/1/31",
        "31/01/2024",
        "1/31/24",
        "31.01.2024",
        "31 Jan 2024",
        "31-Jan-24",
        "January 31st, 2024",
        "31JAN2024",
        "2024-01-31T01:00:00+01:00",
        "1/31/2024 12:00 AM",
        "2024-01-31 00:00:00 UTC",
    ],
)
def test_dates(column, text):
    assert column([text, "NA"]) == [moment(2024, 1, 31), None]


def test_times_of_day(column):
    assert column(["9:30", "1:05:30 pm"]) == [moment(1970, 1, 1, 9, 30), moment(1970, 1, 1, 13, 5, 30)]


@pytest.mark.parametrize(
    ("cells", "levels"),
    [
        (["None", " a ", "NA", "", "e\u0301"], ["None", "a", None, None, "é"]),
        (["None"], ["None"]),
        (["EU", "NA", "APAC"], ["EU", "NA", "APAC"]),
        (["1", "1.0", "2.5", "007", "9007199254740993"], [1, 1, 2.5, "007", 9007199254740993]),
        (["TRUE", "false"], [True, False]),
        (["31 Jan 2024", "2024-01-31"], ["2024-01-31"] * 2),
        (["1.2.10", "1.10", "beta"], ["1.2.10", "1.10", "beta"]),
    ],
)
def test_labels(column, cells, levels):
    assert repr(column(cells, "label")) == repr(levels)


def test_booleans_as_numbers(column):
    assert column(["TRUE", "FALSE", ""], "number") == [1, 0, None]


@given(
    cents=st.lists(st.integers(-(10**11), 10**11), min_size=1, max_size=8),
    marks=st.sampled_from([",.", ".,", " ,", "'."]),
    pattern=st.sampled_from(["{}", "${}", "{} €", "{}%"]),
)
def test_any_consistent_notation_gives_the_values(column, cents, marks, pattern):
    cells = [pattern.format(f"{value / 100:,.2f}".translate(str.maketrans(",.", marks))) for value in cents]
    assert column(cells) == [value / 100 for value in cents]


FRAGMENTS = st.sampled_from(
    [*'0123456789.,-+/:()%$e \t\n\r";T−٣', "2024", "12", "Jan", "inf", "NA", "Total", "\0"]
)
TEXTS = st.lists(FRAGMENTS, max_size=8).map("".join)
CELLS = (
    TEXTS | st.none() | st.booleans() | st.integers() | st.floats() | st.dates() | st.datetimes() | st.times()
)
CELLS |= st.timedeltas() | st.decimals() | st.complex_numbers() | st.binary(max_size=3) | st.just(10**400)
KINDS = st.sampled_from(["x", ("x", "number"), ("x", "time"), ("x", "label")])


@settings(max_examples=400)
@given(cells=st.lists(CELLS, max_size=5), field=KINDS)
def test_any_cells_give_a_column_or_a_clear_error(cells, field):
    with suppress(TruefitError):
        assert len(read({"x": cells}, field)["x"]) == len(cells)


@settings(max_examples=300)
@given(
    header=st.sampled_from(["x\n", "x,y\n", "x;y\n", "x y\n", ""]),
    lines=st.lists(TEXTS, max_size=5),
    field=KINDS,
)
def test_any_text_gives_a_column_or_a_clear_error(text_file, header, lines, field):
    text = header + "\n".join(lines)
    with suppress(TruefitError):
        assert len(read(text_file(text), field)["x"]) < len(text.splitlines())


@pytest.mark.parametrize(
    ("cells", "days"),
    [
        ([20231231, 20240101, 20240229], [(2023, 12, 31), (2024, 1, 1), (2024, 2, 29)]),
        ([202311, 202312, 202401], [(2023, 11, 1), (2023, 12, 1), (2024, 1, 1)]),
    ],
)
def test_compact_dates(text_file, workbook, cells, days):
    expected = {"t": [moment(*day) for day in days]}
    for ending in ("", ".0"):
        path = text_file("t\n" + "".join(f"{cell}{ending}\n" for cell in cells))
        assert read(path) == expected
        assert read(path, ("t", "label")) == read(path, ("t", "number")) == {"t": cells}
    assert read(workbook([["t"], *([cell] for cell in cells)])) == expected
    assert read({"t": cells}) == {"t": cells}
    assert read({"t": cells}, ("t", "time")) == expected


@pytest.mark.parametrize(
    "cells",
    [
        [199901, 200512, 201003, 204750],
        [190000, 200000, 205000],
        range(202401, 202413),
        range(202401, 202415),
        [year + week for year in (202300, 202400) for week in range(1, 53)],
        [year + quarter for year in (202300, 202400) for quarter in range(1, 5)],
        range(20240101, 20240136),
    ],
)
def test_numbers_that_only_resemble_dates(text_file, cells):
    assert read(text_file("x\n" + "".join(f"{cell}\n" for cell in cells))) == {"x": list(cells)}


def test_a_bad_compact_date_is_named(text_file):
    with pytest.raises(DataError, match=r"row 31 .*'20240230' is not a date"):
        read(text_file("t\n" + "".join(f"{20240200 + day}\n" for day in [*range(1, 31), 101])))


@pytest.mark.parametrize("form", ["{}.5 kg", "{}°C", "{} m2", "{} km/h", "{}k", "{} sq ft"])
def test_measurements_with_their_unit_are_not_categories(text_file, form):
    cells = [form.format(row % 40) for row in range(100)]
    path = text_file("\n".join(["x,y", *(f"{cell},1" for cell in cells)]))
    for data in (path, {"x": cells}):
        with pytest.raises(DataError, match=r"is a unit.*C\(x\)"):
            read(data)
        assert read(data, ("x", "label")) == {"x": cells}


@pytest.mark.parametrize(
    "cells",
    [
        ["36 months", "60 months"],
        [f"{decade}0s" for decade in range(190, 203)],
        [f"{hour}{half}" for hour in range(1, 13) for half in ("am", "pm")],
        [f"{rank}TH" for rank in range(4, 60)],
        [f"{code} Sector{letter}" for code, letter in enumerate("abcdefghijkl")],
        [f"{rank}th" for rank in range(4, 20)],
        [f"{row}{seat}" for row in range(1, 20) for seat in "ABC"],
    ],
)
def test_categories_that_start_with_a_number(cells):
    assert read({"x": cells}) == {"x": cells}


def test_measurements_in_two_units():
    with pytest.raises(DataError, match="one unit throughout"):
        read({"x": [f"{row}.5 {('kg', 'lb', 'Kg')[row % 3]}" for row in range(20)]})


@pytest.mark.parametrize(
    "cells", [[202310, 202311, 202312, 202401], [20240130, 20240131, 20240201, 20240202]]
)
def test_one_file_for_each_compact_date(text_file, cells):
    paths = [text_file(f"t,x\n{cell},1\n", f"{cell}.csv") for cell in cells]
    expected = read(text_file("t\n" + "".join(f"{cell}\n" for cell in cells)))
    assert expected != {"t": cells}
    assert read(paths, "t") == expected
    assert read(paths[::-1], "t")["t"][::-1] == expected["t"]


@pytest.mark.parametrize("term", ["I(t > 20240131)", "I(20240101 - t)", "I(t % 100)", "C(t // 10000)"])
def test_arithmetic_on_the_digits_of_dates_is_refused(text_file, term):
    path = text_file("t,y\n20240130,1\n20240131,2\n20240201,3\n20240203,5\n")
    with pytest.raises(TruefitError, match="holds dates"):
        tf.fit(f"y ~ {term}", path)
    assert tf.fit("y ~ I(t - 19752)", path).coef == pytest.approx([1, 1])
