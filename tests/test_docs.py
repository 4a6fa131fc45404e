"""Every example in the README and docs/ runs, and every link leads somewhere."""

import re
import shlex
from pathlib import Path

import pytest
from matplotlib import pyplot

from examples.houses import write_houses

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch, command):
    """A page's `python` blocks share a namespace; in `console` blocks, each `$ truefit` line is run."""
    write_houses(tmp_path)
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for language, block in re.findall(r"^```(python|console)\n(.*?)^```", page.read_text(), re.S | re.M):
        if language == "python":
            exec(compile(block, str(page), "exec"), namespace)
            continue
        for line, shown in re.findall(r"^\$ truefit (.*)\n((?:(?!\$ ).*\n)*)", block, re.M):
            result = command(*shlex.split(line, comments=True))
            assert result.code == 0, result.err
            assert shown.strip() in result.out
    pyplot.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`(?!\])", "", page.read_text(), flags=re.S)
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in PAGES[0].read_text()] == []
