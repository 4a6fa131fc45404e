import pickle
import subprocess
import sys
from datetime import date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from tests.sources.reading import listed, moment, read
from truefit.errors import DataError
from truefit.sources import open_source

COLUMNS = {
    "x": [1.5, None, 3.0],
    "n": [1, 2, None],
    "g": ["None", None, "NA"],
    "b": [True, None, False],
    "t": [datetime(2024, 1, 2, 3), None, datetime(1960, 1, 1)],
}
EXPECTED = {**COLUMNS, "t": [moment(2024, 1, 2, 3), None, moment(1960, 1, 1)]}
MAKERS = {
    "dict": dict,
    "rows": lambda columns: [
        dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
    ],
    "pandas": pd.DataFrame,
    "pandas objects": lambda columns: pd.DataFrame(columns, dtype=object),
    "pandas nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "pandas arrow": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "series": lambda columns: dict(pd.DataFrame(columns).items()),
    "polars": pl.DataFrame,
    "lazy": pl.LazyFrame,
    "arrow": pa.table,
    "arrow reader": lambda columns: pa.table(columns).to_reader(max_chunksize=2),
}


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_every_container_gives_the_same_columns(make):
    assert read(make(COLUMNS)) == EXPECTED
    assert read(make(COLUMNS), ("b", "number"), ("t", "label")) == {
        "b": [1, None, 0],
        "t": ["2024-01-02T03:00:00", None, "1960-01-01"],
    }


@pytest.mark.parametrize(
    "make", [dict, lambda columns: pd.DataFrame(columns, copy=False), pl.DataFrame, pa.table]
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16])
def test_numbers_are_not_copied(make, dtype):
    values = np.arange(10, dtype=dtype)
    (batch,) = open_source(make({"x": values})).batches([("x", "number")])
    assert batch.columns["x", "number"].dtype == dtype
    assert np.shares_memory(batch.columns["x", "number"], values)


@pytest.mark.parametrize("levels", [3, 700, 20_000])
@pytest.mark.parametrize(
    "make",
    [
        np.array,
        lambda texts: np.array(texts, object),
        lambda texts: np.array(texts, bytes),
        lambda texts: np.array(texts, "T"),
        pd.Series,
        pd.Categorical,
        pl.Series,
        lambda texts: pl.Series(texts, dtype=pl.Categorical),
        lambda texts: pa.chunked_array([texts[:9], texts[9:]]),
    ],
)
def test_long_text_columns_keep_rare_levels(make, levels):
    names = [f"level {index}" for index in range(levels)]
    texts = [names[index] for index in np.random.default_rng(0).integers(levels, size=20_000)]
    texts[12_346] = "once"
    assert read({"g": make(texts)}) == {"g": texts}


def test_numbers_as_labels_keep_their_type():
    data = {
        "i": np.tile([7, -1], 2000),
        "f": np.tile([2.0, np.nan], 2000),
        "n": pl.Series([2**60 + 1, None] * 2000),
    }
    labels = read(data, ("i", "label"), ("f", "label"), ("n", "label"))
    assert [repr(values[:2]) for values in labels.values()] == [
        "[7, -1]",
        "[2.0, None]",
        f"[{2**60 + 1}, None]",
    ]


@pytest.mark.parametrize(
    "column",
    [pd.Categorical(["1", "2", None], ["2", "1"]), pl.Series(["1", "2", None], dtype=pl.Enum(["2", "1"]))],
)
def test_declared_categories_are_labels_in_their_order(column):
    source = open_source({"g": column})
    (batch,) = source.batches([("g", source.kind("g"))])
    labels = batch.columns["g", "label"]
    assert (labels.levels, labels.declared, listed(labels)) == (("2", "1"), True, ["1", "2", None])


@pytest.mark.parametrize("make", [dict, pd.DataFrame, pl.DataFrame])
def test_stray_text_is_named(make):
    texts = [str(value) for value in range(5000)]
    texts[4321] = "<0.01"
    with pytest.raises(DataError, match=r"'dose', row 4321: '<0.01'.*C\(dose\)"):
        read(make({"dose": texts}))


def test_other_column_types():
    data = {
        "masked": np.ma.array([1, 2], mask=[False, True]),
        "decimal": [Decimal("1.5"), None],
        "span": np.array([36, "NaT"], "m8[h]"),
        "spans": [timedelta(hours=12), None],
        "zoned": pd.Series(pd.to_datetime(["2024-01-01 01:00+01:00", None])),
        "month": pd.Series(pd.period_range("2024-01", periods=2, freq="M")),
        "day": [date(2024, 1, 1), None],
        "swapped": np.array([1, 2], ">f8"),
        0: "all",
    }
    assert read(data) == {
        "masked": [1, None],
        "decimal": [1.5, None],
        "span": [1.5, None],
        "spans": [0.5, None],
        "zoned": [moment(2024, 1, 1), None],
        "month": [moment(2024, 1, 1), moment(2024, 2, 1)],
        "day": [moment(2024, 1, 1), None],
        "swapped": [1, 2],
        "0": ["all", "all"],
    }


def test_one_row_and_records():
    assert read({"x": 2, "g": "ab", "z": np.float32(0.5)}) == {"x": [2], "g": ["ab"], "z": [0.5]}
    assert read(pd.Series({"x": 2.0, "g": "ab"})) == {"x": [2], "g": ["ab"]}
    assert read(np.array([(1.5, "a")], [("x", "f4"), ("g", "U2")])) == {"x": [1.5], "g": ["a"]}


@pytest.mark.parametrize(
    ("data", "field", "message"),
    [
        ({"x": [1, 2], "y": [1]}, ("x", "number"), "'x' has 2 values and 'y' has 1"),
        ({"x": [[1], [2]]}, ("x", "number"), "one real number"),
        ({"x": np.array([1j])}, ("x", "number"), "complex"),
        ({"x": [1.5]}, ("x", "time"), "row 0: '1.5' is not a date"),
        ({"x": np.array(["2024-01-01"], "M8[D]")}, ("x", "number"), "2024-01-01.* is not a number"),
        ({"price": [1]}, ("prize", "number"), "Did you mean 'price'"),
        (pd.DataFrame([[1, 2]], columns=["x", "x"]), ("x", "number"), "Duplicate name: columns 1, 2"),
        (np.ones((2, 2)), ("x", "number"), "fit_xy"),
        ([1, 2], ("x", "number"), "list of int"),
        ([], ("x", "number"), "empty"),
        (None, ("x", "number"), "NoneType"),
    ],
)
def test_unusable_data(data, field, message):
    with pytest.raises(DataError, match=message):
        read(data, field)


def test_only_wanted_columns_can_fail():
    assert read({"x": [1, 2], "nested": [[1], [2]]}, "X ") == {"X ": [1, 2]}


def test_tables_are_matched_by_name_and_rows_counted_across_them():
    tables = [{"x": [1], "g": [None]}, pl.DataFrame({"g": ["a"], "x": [2]})]
    assert read(tables) == {"x": [1, 2], "g": [None, "a"]}
    assert read(pickle.loads(pickle.dumps(open_source(tables).parts()))[0], "x") == {"x": [1, 2]}
    with pytest.raises(DataError, match="row 2: 'oops'"):
        read([*tables, {"x": ["oops"]}], "x")


def test_an_iterator_is_read_once():
    seen = []
    source = open_source(
        (pd.DataFrame({"x": [n]}) for n in range(3)), progress=lambda *call: seen.append(call)
    )
    assert source.is_pandas and not source.rereadable
    assert read(source) == {"x": [0, 1, 2]}
    assert seen == [(None, 1), (None, 2), (None, 3)]
    with pytest.raises(DataError, match="only once"):
        read(source)


def test_small_jobs_import_nothing_heavy(text_file, workbook):
    script = """
import sys
from truefit.sources import open_source
def read(data):
    source = open_source(data)
    list(source.batches([(name, source.kind(name)) for name in source.names]))
columns = {"x": [1.5, 2], "g": ["a", "b"], "t": ["2024-01-01", None], "b": [True, False]}
for data in (columns, *sys.argv[1:]):
    read(data)
print(sorted({"polars", "pandas", "chardet", "clevercsv", "xlsxwriter"} & set(sys.modules)))
import pandas
read(pandas.DataFrame(columns))
print("polars" in sys.modules)
"""
    files = [text_file("x,g\n1.5,a\n"), workbook([["x", "g"], [1.5, "a"]])]
    done = subprocess.run([sys.executable, "-c", script, *files], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["[]", "False"]
