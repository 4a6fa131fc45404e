import json
import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import truefit as tf
from truefit.report.numbers import r_squared, significant
from truefit.report.rendering import render_table

NAMES = ["<script>", "a|b", "$x_1$ & 5%", "_under_", "*[x](y)*", "back\\slash", "&amp;", "~~no~~"]


class Cells(HTMLParser):
    """The text of each table cell, and the tags met."""

    def __init__(self, html):
        super().__init__()
        self.cells, self.tags, self.inside = [], set(), False
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        if tag == "td":
            self.inside = True
            self.cells.append("")

    def handle_endtag(self, tag):
        self.inside &= tag != "td"

    def handle_data(self, data):
        if self.inside:
            self.cells[-1] += data


@pytest.fixture(scope="module")
def awkward():
    rng = np.random.default_rng(0)
    data = {name: rng.normal(size=80) for name in ["y", *NAMES]} | {"g": NAMES * 10}
    return tf.fit("y ~ .", data)


@given(st.floats(allow_nan=False, allow_infinity=False, min_value=-1e300, max_value=1e300))
def test_six_digits_survive_any_size(value):
    assert float(significant(value)) == pytest.approx(value, rel=5.1e-6, abs=1e-320)
    assert not significant(value).lstrip("-").startswith("0.000")


def test_only_a_perfect_r2_shows_as_one():
    assert r_squared(1.0) == "1"
    assert all(float(r_squared(1 - 10.0**-k)) < 1 for k in range(1, 16))


@pytest.mark.parametrize(("degree", "mse"), [(1, "71.6907"), (2, "66.7022"), (3, "66.0410")])
def test_boston(shared, degree, mse):
    m = tf.fit("MEDV ~ CRIM", shared / "reference/r/boston_data.xlsx", degree=degree)
    assert f"MSE {mse}" in m.summary()
    assert repr(m.summary()) == repr(m) == str(m)


@pytest.mark.parametrize("degree", [1, 2, 3, 4])
@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_the_printed_equation_gives_the_fitted_values(degree, scale):
    year = np.arange(1980.0, 2021)
    y = scale * (((year - 2000) / 10) ** degree + np.random.default_rng(1).normal(0, 0.1, len(year)))
    m = tf.fit("y ~ x", {"x": year, "y": y}, degree=degree)
    right = re.search(r"y = (.*?)\nMethod", m.summary(), re.S)[1]
    printed = eval(f"({right.replace('^', '**')})", {"x": year.astype(np.longdouble)})
    assert np.abs(printed - m.predict({"x": year})).max() < 0.02 * m.sigma


def test_no_equation_where_float64_coefficients_cannot_give_the_fit():
    x = 1.7e9 + np.arange(50.0)
    text = tf.fit("y ~ x", {"x": x, "y": np.sin(x / 8)}, degree=4).summary()
    assert "Equation" not in text and "cancel" in text


def test_it_tells_of_rows_aliases_baselines_and_time():
    rng = np.random.default_rng(2)
    a, b, y, w = *rng.normal(size=(3, 40)), np.ones(40)
    y[:3], w[10:12] = np.nan, 0
    day = np.datetime64("2024-01-01") + np.arange(40)
    data = {"y": y, "a": a, "b": b, "c": a - b, "g": ["p", "q"] * 20, "day": day, "w": w}
    text = tf.fit("y ~ a + b + c + g + day", data, weights="w").summary()
    assert "35 used, 3 left out for a missing value, 2 left out for weight zero" in text
    assert "c is aliased and has no coefficient: it is explained by a, b." in text
    assert "g = p" in text and "per day" in text and "1970-01-01" in text


def test_penalised_fits_show_no_p_values():
    x, y = np.random.default_rng(3).normal(size=(2, 30))
    m = tf.fit_xy(x, y, penalty=tf.Ridge(1.0))
    assert "stderr" not in m.summary() and "p =" not in m.summary()
    assert m.to_dict()["p"] == [None, None]


def test_many_terms_are_cut_and_counted():
    rng = np.random.default_rng(4)
    m = tf.fit_xy(rng.normal(size=(400, 150)), rng.normal(size=400))
    assert "51 more terms" in m.summary() and len(m.summary().splitlines()) < 120
    assert f"\n{m.terms[-1]} " in m.summary(max_terms=None)


def test_to_dict_is_strict_json():
    m = tf.fit("y ~ x + z", {"x": [1, 2], "z": [2, 4], "y": [1, 3]})
    found = json.loads(json.dumps(m.to_dict(), allow_nan=False))
    assert found["coef"] == [-1, 2, None] and found["sigma"] is None
    assert (found["terms"], found["rank"], found["nobs"]) == (m.terms, 2, 2)


def test_names_show_as_typed_in_text_html_and_markdown(awkward):
    assert set(NAMES) < set(awkward.terms)
    assert all(f"\n{term} " in awkward.summary() for term in awkward.terms)
    for html in (
        awkward.summary("html"),
        MarkdownIt("js-default", {"html": True}).render(awkward.summary("markdown")),
    ):
        page = Cells(html)
        assert page.cells[::7] == awkward.terms
        assert not page.tags & {"script", "a", "em", "s", "code"}


def test_latex_has_no_live_marks(awkward):
    text = awkward.summary("latex")
    assert r"\$x\_1\$ \& 5\%" in text and r"a\textbar{}b" in text and r"\textless{}script" in text
    rows = text[text.index(r"\hline") : text.index(r"\end{tabular}")].splitlines()
    assert {len(re.findall(r"(?<!\\)&", row)) for row in rows if row != r"\hline"} == {6}


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles(awkward, tmp_path):
    source = r"\documentclass{article}\begin{document}" + awkward.summary("latex") + r"\end{document}"
    (tmp_path / "a.tex").write_text(source, "utf-8")
    subprocess.run(["pdflatex", "-halt-on-error", "a.tex"], cwd=tmp_path, check=True, capture_output=True)


def test_tables_are_harmless_and_aligned():
    lines = render_table({"name": ["日本", "e\u0301", "\x1b[2J\n\u202e"], "n": np.arange(3)}).splitlines()
    assert lines[2:] == ["日本             0", "e\u0301                1", r"\x1b[2J\n\u202e  2"]


def test_unknown_format_suggests_the_nearest(awkward):
    with pytest.raises(tf.TruefitError, match="Did you mean 'markdown'"):
        awkward.summary("markdwn")


def test_text_and_json_load_no_heavy_library():
    script = (
        "import sys, numpy as np, truefit as tf; m = tf.fit_xy(np.arange(5.), np.arange(5.) ** 2);"
        "m.summary(); m.to_dict();"
        "print({'rich', 'jinja2', 'polars', 'pandas', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_levels_that_look_alike_are_pointed_out():
    data = {"y": [1, 2, 4, 3, 7, 5], "town": ["Bern", "bern", "Bern", "Chur", "Chur", "Chur"]}
    assert "'Bern' and 'bern'" in " ".join(tf.fit("y ~ town", data).summary().split())
