"""A sheet's 12% is 0.12 and a text's is 12, so the two must never meet unnoticed."""

import openpyxl
import pytest

import truefit as tf
from truefit.errors import DataError

RATES = range(0, 31, 5)


@pytest.fixture
def sheet(workbook):
    path = workbook([["rate", "y"], *([rate / 100, 2 * rate] for rate in RATES)])
    book = openpyxl.load_workbook(path)
    for cell in book.active["A"]:
        cell.number_format = "0%"
    book.save(path)
    return path


@pytest.fixture
def text(text_file):
    return text_file("rate,y\n" + "".join(f"{rate}%,{2 * rate}\n" for rate in RATES))


def test_mixed_scales_are_refused(sheet, text, command, tmp_path):
    for first, second in ((sheet, text), (text, sheet)):
        model = tf.fit("y ~ rate", first)
        assert model.predict(first) == pytest.approx([2 * rate for rate in RATES])
        for use in (model.predict, model.intervals, model.update):
            with pytest.raises(DataError, match="in percent"):
                use(second)
        with pytest.raises(DataError, match="in percent"):
            tf.fit("y ~ rate", [first, second])
        model.save(tmp_path / "m.json")
        assert "in percent" in command("predict", tmp_path / "m.json", second).err


def test_matching_scales_are_accepted(text, text_file, workbook):
    plain = tf.fit("y ~ rate", {"rate": list(RATES), "y": [2 * rate for rate in RATES]})
    assert plain.predict(text)[1] == pytest.approx(10)
    assert plain.predict(workbook([["rate"], [0.5]])) == pytest.approx([1])
    assert plain.predict(text_file("rate\n0.5%\n", "new.csv")) == pytest.approx([1])
