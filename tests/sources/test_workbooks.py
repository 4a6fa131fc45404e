import zipfile
from datetime import date, datetime
from pathlib import Path

import openpyxl
import pytest

from tests.sources.reading import moment, read, row_numbers
from truefit.errors import DataError, LimitError, OptionError

ROWS = [["x", "y"], [1, 2.5], [3, 4]]
EXPECTED = {"x": [1, 3], "y": [2.5, 4]}


def edited(path, edit):
    book = openpyxl.load_workbook(path)
    edit(book.active)
    book.save(path)
    return path


def test_cells_of_every_type(workbook):
    path = workbook(
        [
            [],
            [None, "Title"],
            [None, 2024, "when", "ok", "city\nname"],
            [None, 1, date(2024, 1, 31), True, " Nîmes"],
            [],
            [None, "1,234.5", datetime(2024, 2, 1, 12), False, "None"],
            [None, "#N/A", "2 Feb 2024", None, None],
        ]
    )
    assert read(path) == {
        "2024": [1, 1234.5, None],
        "when": [moment(2024, 1, 31), moment(2024, 2, 1, 12), moment(2024, 2, 2)],
        "ok": [True, False, None],
        "city name": ["Nîmes", "None", None],
    }
    assert row_numbers(path, "2024") == [4, 6, 7]
    assert repr(read(workbook(ROWS), ("y", "label"))) == "{'y': [2.5, 4]}"


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (["#DIV/0!", 1], "spreadsheet error"),
        ([True, 1], "not a number"),
        ([date(2024, 1, 2), 1], "not a number"),
    ],
)
def test_bad_cells_matter_only_in_wanted_columns(workbook, row, message):
    path = workbook([*ROWS, row])
    assert read(path, "y") == {"y": [2.5, 4, 1]}
    with pytest.raises(DataError, match=f"'x', row 4 of .*{message}"):
        read(path)


@pytest.mark.parametrize(("cells", "odd"), [([0.1, 0.2, "30%"], "30%"), (["10%", "20%", 0.3], "0.3")])
def test_typed_percentages_do_not_mix_with_fractions(workbook, cells, odd):
    with pytest.raises(DataError, match=f"row 4 .*'{odd}' differs"):
        read(workbook([["x"], *([cell] for cell in cells)]))


def test_total_row(workbook):
    with pytest.raises(DataError, match=r"row 4 .*total"):
        read(workbook([[None, "x", "y"], [None, 1, 2.5], [None, 3, 4], ["Total", 4, 6.5]]))


def test_merged_cells_apply_to_each_row(workbook):
    path = edited(
        workbook([["g", "x"], ["a", 1], [None, 2], [None, 3]]), lambda sheet: sheet.merge_cells("A2:A3")
    )
    assert read(path)["g"] == ["a", "a", None]


def test_choice_of_sheet(workbook):
    assert read(workbook(Notes=[["About these data"]], Empty=[], Data=ROWS)) == EXPECTED
    path = workbook(North=[["x"], [9]], South=ROWS)
    assert read(path, sheet="south") == EXPECTED
    with pytest.raises(DataError, match=r"several sheets.*'North', 'South'.*--sheet"):
        read(path)
    with pytest.raises(OptionError, match="Did you mean 'South'"):
        read(path, sheet="Suoth")


def test_open_document(tmp_path):
    namespaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    cells = ['office:value-type="string"><text:p>x</text:p>', 'office:value-type="float" office:value="1.5">']
    rows = "".join(
        f"<table:table-row><table:table-cell {cell}</table:table-cell></table:table-row>" for cell in cells
    )
    with zipfile.ZipFile(tmp_path / "data.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {namespaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="Data">{rows}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    assert read(tmp_path / "data.ods") == {"x": [1.5]}


def test_damaged_and_empty_workbooks(workbook, text_file):
    with pytest.raises(DataError, match="damaged"):
        read(text_file(workbook(ROWS).read_bytes()[:-100], "cut.xlsx"))
    with pytest.raises(DataError, match="empty"):
        read(workbook([]))


def test_limits(workbook, monkeypatch):
    def format_far_cell(sheet):
        sheet["CA1000000"].number_format = "0.0"

    assert read(edited(workbook(ROWS), format_far_cell)) == EXPECTED
    with pytest.raises(LimitError, match="stray cell"):
        read(edited(workbook(ROWS), lambda sheet: sheet.cell(1_000_000, 80, "stray")))
    monkeypatch.setattr("truefit.limits.WORKBOOK_BYTES", 1000)
    with pytest.raises(LimitError, match="unpacks to"):
        read(workbook(ROWS))


def test_old_excel_format():
    """The file has a title, an empty row, a merged cell and a gap."""
    assert read(Path(__file__).with_name("sales.xls")) == {
        "size": [1.5, -20, None],
        "city": ["Zürich", "Zürich", "Nîmes"],
        "sold": [moment(2024, 1, 31), moment(2024, 2, 1), moment(2024, 2, 2)],
    }
