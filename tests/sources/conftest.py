import openpyxl
import pytest

from truefit.sources import delimited


@pytest.fixture
def text_file(tmp_path):
    def write(content, name="data.csv", encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return write


@pytest.fixture
def workbook(tmp_path):
    def write(rows=None, **sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for title, content in (sheets or {"Sheet1": rows}).items():
            sheet = book.create_sheet(title)
            for row in content:
                sheet.append(row)
        book.save(tmp_path / "data.xlsx")
        return tmp_path / "data.xlsx"

    return write


@pytest.fixture
def small_blocks(monkeypatch):
    """Files of a few kilobytes take the route of large ones."""
    for name, value in {
        "SMALL_BYTES": 500,
        "BLOCK_BYTES": 2000,
        "_EDGE_BYTES": 100,
        "_EDGE_ROWS": 10,
    }.items():
        monkeypatch.setattr(delimited, name, value)
