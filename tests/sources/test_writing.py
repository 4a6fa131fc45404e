import errno
import os
import threading
from datetime import date, datetime
from functools import partial

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest

from truefit.errors import DataError, LimitError, OptionError, TruefitError
from truefit.sources import open_source, write_atomically, write_table, write_with_columns, writers

INPUT = "id,x,note,day\n007,-1.5,=1+1,2024-01-31\n123,,@a,\n"
FIT = -1.5 * (0.1 + 0.2)


def predict(data, destination=None):
    def compute(batch):
        return {"fit": batch.columns["x", "number"] * (0.1 + 0.2)}

    return write_with_columns(open_source(data), [("x", "number")], compute, destination)


def sheet_rows(path):
    return list(openpyxl.load_workbook(path, data_only=True).active.values)


def test_csv(text_file, tmp_path, capsys):
    expected = f"id,x,note,day,fit\n007,-1.5,'=1+1,2024-01-31,{FIT!r}\n123,,'@a,,\n"
    assert predict(text_file(INPUT)) == 2
    assert capsys.readouterr().out == expected
    predict(text_file(INPUT), tmp_path / "out.tsv")
    assert (tmp_path / "out.tsv").read_text() == expected.replace(",", "\t")


def test_csv_keeps_decimal_commas(text_file, capsys):
    predict(text_file("x;g\n-1,5;a\n"))
    assert capsys.readouterr().out == f"x;g;fit\n-1,5;a;{FIT!r}\n".replace(".", ",")


def test_xlsx(text_file, tmp_path):
    predict(text_file(INPUT), tmp_path / "out.xlsx")
    assert sheet_rows(tmp_path / "out.xlsx")[1:] == [
        ("007", -1.5, "=1+1", datetime(2024, 1, 31), FIT),
        ("123", None, "@a", None, None),
    ]


def test_parquet(text_file, tmp_path):
    predict(text_file(INPUT), tmp_path / "out.parquet")
    assert pl.read_parquet(tmp_path / "out.parquet").rows() == [
        ("007", -1.5, "=1+1", date(2024, 1, 31), FIT),
        ("123", None, "@a", None, None),
    ]


def test_a_sheet_keeps_the_types_of_its_cells(workbook, tmp_path, capsys):
    path = workbook([["x", "code", "mixed"], [0, "12", 1], [0, "13", "a"]])
    predict(path, tmp_path / "out.xlsx")
    assert sheet_rows(tmp_path / "out.xlsx")[1:] == [(0, "12", 1, 0), (0, "13", "a", 0)]
    predict(path, tmp_path / "out.parquet")
    assert pl.read_parquet(tmp_path / "out.parquet").rows() == [(0, "12", "1", 0), (0, "13", "a", 0)]
    predict(path)
    assert capsys.readouterr().out == "x,code,mixed,fit\n0,12,1,0.0\n0,13,a,0.0\n"


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_streamed_rows_keep_their_order_and_late_text(text_file, tmp_path, small_blocks, suffix):
    others = ["late" if row == 400 else str(row) for row in range(600)]
    path = text_file("x,other\n" + "".join(f"{row},{other}\n" for row, other in enumerate(others)))
    predict(path, out := tmp_path / f"out.{suffix}")
    frame = pl.read_parquet(out) if suffix == "parquet" else pl.read_csv(out, infer_schema_length=None)
    assert frame.rows() == [(row, other, row * (0.1 + 0.2)) for row, other in enumerate(others)]


def test_no_column_is_lost(text_file, capsys):
    predict([text_file(",x,fit,fit\nr,0,a,b\n", "a.csv"), text_file("new,X\nc,0\n", "b.csv")])
    assert capsys.readouterr().out == "column_1,x,fit,fit_2,new,fit_3\nr,0,a,b,,0.0\n,0,,,c,0.0\n"


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_frames_and_parquet_as_input(tmp_path, suffix):
    frame = pd.DataFrame({"x": [0.0, None], "g": pd.Categorical(["a", None]), "tags": [[1], [2]]})
    frame["t"] = pd.to_datetime(["2024-01-01 01:00+01:00", None])
    frame.to_parquet(tmp_path / "in.parquet")
    for data in (frame, tmp_path / "in.parquet"):
        predict(data, out := tmp_path / f"out.{suffix}")
        written = {
            "csv": pd.read_csv,
            "xlsx": partial(pd.read_excel, engine="openpyxl"),
            "parquet": pd.read_parquet,
        }[suffix](out)
        assert list(written) == ["x", "g", "tags", "t", "fit"]
        assert (written.g[0], pd.Timestamp(written.t[0]), written.fit[0]) == ("a", frame.t[0], 0)
        assert written.fit.isna().tolist() == [False, True]


def test_write_table(capsys):
    write_table({"=term": ["a", "-b"], "n": np.array([-1.0, np.nan]), "ok": [True, False]}, None)
    assert capsys.readouterr().out == "'=term,n,ok\na,-1.0,true\n'-b,,false\n"


def test_refusals_leave_nothing_behind(text_file, tmp_path, monkeypatch):
    path = text_file(INPUT)
    (tmp_path / "link.csv").symlink_to(path)
    monkeypatch.setattr(writers, "SHEET_ROWS", 2)
    with pytest.raises(OptionError, match="overwrite the input"):
        predict(path, tmp_path / "link.csv")
    with pytest.raises(OptionError, match="end its name in"):
        predict(path, tmp_path / "out.pdf")
    with pytest.raises(LimitError, match="at most 2 rows"):
        predict(path, tmp_path / "out.xlsx")
    with pytest.raises(DataError, match="oops"):
        predict([{"x": [1]}, {"x": ["oops"]}], tmp_path / "out.parquet")
    assert sorted(os.listdir(tmp_path)) == ["data.csv", "link.csv"]


def test_atomic_write_follows_links_and_keeps_permissions(text_file, tmp_path):
    target = text_file("old")
    target.chmod(0o640)
    (link := tmp_path / "link.csv").symlink_to(target)
    with write_atomically(link) as path:
        path.write_text("new")
        assert (path.suffix, target.read_text()) == (".csv", "old")
    assert (link.is_symlink(), target.read_text(), target.stat().st_mode & 0o777) == (True, "new", 0o640)


@pytest.mark.parametrize(
    ("failure", "raised"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "full"), TruefitError)],
)
def test_a_failed_write_keeps_the_old_file(text_file, tmp_path, failure, raised):
    target = text_file("old")
    with pytest.raises(raised), write_atomically(target) as path:
        path.write_text("half")
        raise failure
    assert (os.listdir(tmp_path), target.read_text()) == (["data.csv"], "old")


def test_unwritable_targets_are_named(tmp_path):
    for target, message in (
        (tmp_path / "none/out.csv", "none/out.csv.*folder first"),
        (tmp_path, "is a folder"),
    ):
        with pytest.raises(TruefitError, match=message), write_atomically(target):
            pytest.fail("the work should not start")


def test_a_pipe_is_written_to_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    received = []
    reader = threading.Thread(target=lambda: received.append(pipe.read_text()), daemon=True)
    reader.start()
    with write_atomically(pipe) as path:
        path.write_text("hello")
    reader.join(5)
    assert received == ["hello"] and pipe.is_fifo()
