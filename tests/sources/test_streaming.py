import gc
import gzip
import pickle
import subprocess
import sys
import weakref

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.sources.reading import moment, read, row_numbers
from truefit.errors import DataError
from truefit.sources import columnar, delimited, open_source, totals

pytestmark = pytest.mark.usefixtures("small_blocks")
ROWS = 600
LINES = [f"{row}.25,{'ab'[row % 2]},{row % 7}" for row in range(ROWS)]
EXPECTED = {
    "x": [row + 0.25 for row in range(ROWS)],
    "g": ["a", "b"] * 300,
    "y": [row % 7 for row in range(ROWS)],
}


def table(changes=None, header="x,g,y"):
    return "\n".join([header, *((changes or {}).get(row, line) for row, line in enumerate(LINES))]) + "\n"


FORMS = {
    "clean": table(),
    "title": "Report\n\n" + table(),
    "decimal commas": table().replace(",", ";").replace(".", ","),
    "aligned": table().replace(",", "  "),
    "quoted": '"' + table().strip().replace(",", '","').replace("\n", '"\r\n"') + '"',
    "spaced quotes": table().replace(",a,", ', "a",'),
    "cr": table().replace("\n", "\r"),
    "currency": table().replace(".25", ".25 €"),
    "trailing delimiter": table().replace("\n", ",\n"),
    "utf-16": table().encode("utf-16"),
    "gzip": gzip.compress(table().encode()),
}


@pytest.mark.parametrize("content", FORMS.values(), ids=FORMS)
def test_large_files_stream(text_file, content):
    calls = []
    source = open_source(text_file(content), progress=lambda *call: calls.append(call))
    assert not source.in_memory
    assert read(source) == EXPECTED
    assert len(calls) > 3 and calls == sorted(calls) and calls[-1] == (1, ROWS)
    assert read(source, "x") == {"x": EXPECTED["x"]}


def test_clean_blocks_take_the_quick_route(text_file):
    chunks = list(open_source(text_file(table())).chunks([(0, "number")]))
    assert sum(chunk.size for chunk in chunks if isinstance(chunk.column(0), np.ndarray)) > 0.9 * ROWS


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_first_accent_comes_late(text_file, encoding):
    assert read(text_file(table({500: "1,Zürich,2"}), encoding=encoding))["g"][500] == "Zürich"


@pytest.mark.parametrize("names", [("x",), ("x", "g", "y")])
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({400: "7O.5,a,1"}, "'x', row 402 .*'7O.5'"),
        ({400: "1,a"}, "2 cells in row 402"),
        ({400: "1,a,2,3"}, "4 cells in row 402"),
        ({400: "1,a", 401: "1,a,2,3"}, "2 cells in row 402"),
        ({400: '1,"a,b"'}, "2 cells in row 402"),
        ({300: '1,"a\nb",2', 400: "?!,a,1"}, "row 403"),
        ({599: "599.2"}, "1 cell in row 601"),
        ({599: f"{sum(EXPECTED['x'][:-1])},Total,{sum(EXPECTED['y'][:-1])}"}, "row 601 .*total"),
        ({300: "12,Subtotal,3"}, "row 302 .*total"),
        ({300: f"{sum(EXPECTED['x'][:300])},NORTH TOTAL,{sum(EXPECTED['y'][:300])}"}, "row 302 .*total"),
        ({599: "598.25,Max,6"}, "row 601 .*total"),
        ({599: "299.25,Mean,2.99"}, "row 601 .*average"),
    ],
)
def test_late_faults_are_located(text_file, names, changes, message):
    with pytest.raises(DataError, match=message):
        read(text_file(table(changes)), *names)


def test_a_company_called_total_is_data_and_stays_on_the_quick_route(text_file):
    path = text_file(table().replace(",a,", ",Total,"))
    assert read(path) == EXPECTED | {"g": ["Total", "b"] * 300}
    chunks = list(open_source(path).chunks([(0, "number")]))
    assert sum(chunk.size for chunk in chunks if isinstance(chunk.column(0), np.ndarray)) > 0.9 * ROWS


@pytest.mark.parametrize("case", [str.lower, str.upper, str.capitalize])
@pytest.mark.parametrize("word", totals._TOTAL.replace("s?", "s").split("|"))
def test_each_word_for_a_total_is_found_in_read_and_unread_columns(text_file, word, case):
    path = text_file(table({300: f"{sum(EXPECTED['x'][:300])},{case(word)},{sum(EXPECTED['y'][:300])}"}))
    for names in ("xy", "xgy"):
        with pytest.raises(DataError, match="total or average row"):
            read(path, *names)


def test_subtotals_far_from_both_ends(text_file):
    changes = {}
    for row in range(100, 500, 10):
        x, y = (sum(EXPECTED[name][row - 9 : row]) for name in "xy")
        changes[row] = f"{x},Summe Lager {row},{y}"
    with pytest.raises(DataError, match=r"'Summe Lager .*total or average row"):
        read(text_file(table(changes)), "x", "y")


def test_compact_dates_are_known_by_later_rows(text_file):
    lines = [f"2024013{row // 400},{row}" for row in range(500)] + ["20240201,1"]
    assert read(text_file("\n".join(["t,x", *lines])))["t"][::500] == [
        moment(2024, 1, 30),
        moment(2024, 2, 1),
    ]


def test_sorted_weeks_are_not_taken_for_months(text_file):
    weeks = [202401 + row // 30 for row in range(ROWS)]
    assert read(text_file("\n".join(["t,x", *(f"{week},1" for week in weeks)])))["t"] == weeks


def test_late_thousands_point_among_decimal_commas(text_file):
    assert read(text_file(FORMS["decimal commas"].replace("400,25", "1.234")))["x"][400] == 1234


def test_later_rows_settle_what_the_first_leave_open(text_file):
    lines = [f"01/02/2024,{row}," for row in range(500)] + ["13/02/2024,1,late"]
    columns = read(text_file("\n".join(["t,x,g", *lines])))
    assert (columns["t"][0], columns["g"][-1]) == (moment(2024, 2, 1), "late")


ODD_LINES = [
    "",
    "  ",
    ",,",
    ",a,",
    "NA,,1",
    " 1 , a ,2",
    '1,"a\n\nb",2',
    '1,5" pipe,2',
    '"1,234.5","a ""b""",2',
]
ODD_LINES += [
    "1,a",
    "1,a,2,",
    "x,a,1",
    "1e400,é,-inf",
    "1,a,2\r",
    "nan,NA,",
    '"","",""',
    "1,a,2\r3,b,4",
    "1,a\0,2",
]


@settings(max_examples=80)
@given(
    changes=st.dictionaries(st.integers(50, ROWS - 1), st.sampled_from(ODD_LINES), max_size=4),
    names=st.sampled_from([("x",), ("g",), ("x", "g", "y"), (("y", "label"),)]),
)
def test_streaming_equals_reading_whole(text_file, changes, names):
    def outcome():
        try:
            return read(path, *names), row_numbers(path, "y")
        except DataError:
            return "refused"

    path = text_file(table(changes))
    streamed = outcome()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "SMALL_BYTES", 1 << 20)
        assert streamed == outcome()


def test_parquet_streams_and_splits(tmp_path, monkeypatch):
    monkeypatch.setattr(columnar, "BATCH_ROWS", 100)
    monkeypatch.setattr(columnar, "PART_ROWS", 250)
    path = tmp_path / "data [1].parquet"
    pl.DataFrame(EXPECTED).write_parquet(path, row_group_size=70)
    assert read(path) == EXPECTED
    parts = pickle.loads(pickle.dumps(open_source(path).parts()))
    assert [read(part, "x")["x"] for part in parts] == [EXPECTED["x"][at : at + 250] for at in (0, 250, 500)]
    assert row_numbers(parts[2], "x") == list(range(500, ROWS))
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(DataError, match="truncated"):
        read(path)


def test_parts_keep_their_options_and_folder(text_file, tmp_path, monkeypatch):
    text_file("x;y\n1.234;1\n", "a.csv"), text_file("x;y\n2.345;1\n", "b.csv")
    monkeypatch.chdir(tmp_path)
    pickled = pickle.dumps(open_source(["a.csv", "b.csv"], decimal=",").parts())
    monkeypatch.chdir(tmp_path.parent)
    assert [read(part, "x") for part in pickle.loads(pickled)] == [{"x": [1234]}, {"x": [2345]}]


def test_an_iterator_lets_go_of_its_tables():
    alive = []

    def tables():
        for _ in range(10):
            values = np.ones(3)
            alive.append(weakref.ref(values))
            yield {"x": values, "g": ["a", "b", "c"]}

    gc.disable()
    try:
        read(tables())
        assert sum(reference() is not None for reference in alive) <= 1
    finally:
        gc.enable()


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.parametrize("early", ["import truefit.sources", ""])
def test_a_forked_child_never_hangs(text_file, tmp_path, early):
    script = f"""
import os, signal, sys, polars as pl
{early}
frame = pl.concat([pl.DataFrame({{"x": [1, None] * 2000, "g": ["a", "b"] * 2000}})] * 2, rechunk=False)
frame.write_parquet(sys.argv[2])
if os.fork() == 0:
    signal.alarm(20)
    from truefit.sources import open_source
    for data in (sys.argv[1], frame, sys.argv[2]):
        try:
            print(sum(batch.size for batch in open_source(data).batches([("x", "number"), ("g", "label")])))
        except ValueError as error:
            print("spawn" in str(error))
    sys.stdout.flush()
    os._exit(0)
os.wait()
"""
    paths = [text_file("x,g\n" + "1.5,abcdefghijklmnopqrstuvwxyz\n" * 50_000), tmp_path / "data.parquet"]
    done = subprocess.run([sys.executable, "-c", script, *paths], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["50000", "8000", "True"]
