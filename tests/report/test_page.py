import re

import numpy as np
import pytest

import truefit as tf
from truefit.model import reporting
from truefit.model.description import describe
from truefit.model.survey import survey
from truefit.report.findings import findings


def found(formula, data, **options):
    """The findings by title, without the cost of drawing a page."""
    m = tf.fit(formula, data, **options)
    rows = m._open_rows(data)
    checks = reporting._checks(m.estimate, rows, survey(m.estimate, rows))
    return {each.title: each.observation for each in findings(describe(m.estimate), checks)}


def clean(rows, seed=0):
    x, z, noise = np.random.default_rng(seed).normal(size=(3, rows))
    return {"x": x + 2000, "z": z, "y": 2 * x + z + noise}


@pytest.mark.parametrize(("rows", "degree"), [(12, 1), (60, 1), (1000, 1), (200, 3)])
def test_clean_data_seldom_raise_a_finding(rows, degree):
    assert sum(bool(found("y ~ x + z", clean(rows, seed), degree=degree)) for seed in range(100)) <= 3


def test_a_trifle_in_many_rows_is_no_finding():
    data = clean(300_000)
    data["y"] += 0.01 * (data["x"] - 2000) ** 2
    assert tf.fit("y ~ x + z + I(x**2)", data).to_dict()["p"][-1] < 1e-6
    assert not found("y ~ x + z", data)


def test_powers_and_interactions_are_not_collinearity_but_their_columns_can_be():
    data = clean(300)
    assert not found("y ~ x * z", data) and not found("y ~ x + z", data, degree=3)
    data["near"] = data["z"] + np.random.default_rng(9).normal(0, 0.05, 300)
    for degree in (1, 2):
        observation = found("y ~ x + z + near", data, degree=degree)["Collinearity"]
        assert "z (" in observation and "near (" in observation and "x (" not in observation


@pytest.mark.parametrize(
    ("title", "spoil"),
    [
        ("Curvature", lambda y, x, noise: y + x * x),
        ("Unequal variance", lambda y, x, noise: y + noise * np.exp(x / 2) * 2),
        ("Neighbouring rows are alike", lambda y, x, noise: y + np.sin(np.arange(len(y)) / 9) * 2),
        ("Outliers", lambda y, x, noise: y + 8 * (np.arange(len(y)) == 5)),
        ("Rows left out", lambda y, x, noise: np.where(x > 2, np.nan, y)),
    ],
)
def test_each_fault_is_found(title, spoil):
    data = clean(400)
    data["y"] = spoil(data["y"], data["x"] - 2000, np.random.default_rng(5).normal(size=400))
    assert title in found("y ~ x + z", data)


def test_an_influential_row_is_named_by_its_line_in_the_file(tmp_path):
    data = clean(50)
    data["z"][20], data["y"][3] = 40, np.nan
    np.savetxt(tmp_path / "a.csv", np.c_[*data.values()], delimiter=",", header="x,z,y", comments="")
    assert "row 22 " in found("y ~ x + z", tmp_path / "a.csv")["Influential rows"]
    assert "row 20 " in found("y ~ x + z", data)["Influential rows"]


@pytest.mark.parametrize("options", [{}, {"solver": "gd"}, {"penalty": "lasso"}])
def test_the_page_is_small_self_contained_and_escaped(tmp_path, options):
    x, z, y = clean(25_000).values()
    data = {"<script>": x, "a|b": z, "twice": 2 * z, "$x_1$ & 5%": y}
    options = {"penalty": tf.Lasso()} if "penalty" in options else options
    tf.fit("`$x_1$ & 5%` ~ .", data, **options).report(data, tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text("utf-8")
    assert len(page) < 2e6 and page.count("<img") >= 5
    assert set(re.findall(r'(?:src|href)="(\w*)', page)) == {"data"} and "url(" not in page
    assert "<script" not in page and ">&lt;script&gt;<" in page and "$x_1$ &amp; 5% = " in page
    assert "penalty" in options or "Redundant terms" in page


def test_other_rows_are_refused(tmp_path):
    with pytest.raises(tf.TruefitError, match="was fitted to"):
        tf.fit("y ~ x", clean(30)).report(clean(40), tmp_path / "r.html")
    assert not list(tmp_path.iterdir())
