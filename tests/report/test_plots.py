from functools import reduce

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.dates import date2num
from scipy import stats

import truefit as tf
from truefit.report.cloud import Cloud


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    x, g = rng.uniform(1, 50, 90), np.array(["_a", "$b$", "c"] * 30)
    return {"x": x, "z": rng.normal(size=90), "g": g, "y": np.log(x) + (g == "c") + rng.normal(0, 0.2, 90)}


def points(ax):
    return np.asarray(ax.collections[0].get_offsets())


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (1.7e9, 1), (0, 1e-12), (0, 1e12)])
def test_a_cloud_is_bounded_keeps_outliers_and_ignores_batching(offset, scale):
    x, y = np.random.default_rng(1).normal(size=(2, 60_000))
    x[7], y[7] = 9, -11
    x = x * scale + offset
    whole = Cloud.of(x, y)
    merged = reduce(Cloud.merge, map(Cloud.of, np.array_split(x, 23), np.array_split(y, 23)))
    assert whole.total == merged.total == 60_000 and len(whole.x) < 15_000
    np.testing.assert_array_equal(whole.count, merged.count)
    assert (merged.x[0], merged.y[0]) == pytest.approx((x[7], -11), rel=1e-12)


def test_the_curve_and_bands_are_the_models(data):
    m = tf.fit("y ~ log(x)", data)
    ax = m.plot(data)
    x, y = ax.lines[0].get_data()
    np.testing.assert_allclose(points(ax), np.c_[data["x"], data["y"]])
    np.testing.assert_allclose(y, np.polyval(np.polyfit(np.log(data["x"]), data["y"], 1), np.log(x)))
    band = ax.collections[2].get_paths()[0].vertices[:, 1]
    assert band.max() == pytest.approx(m.intervals({"x": x}, kind="prediction")["upper"].max())
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("x", "y")


def test_a_curve_for_each_level_over_its_own_range(data):
    m = tf.fit("y ~ x * g", data)
    ax = m.plot(data)
    assert legend(ax)[:3] == ["g = $b$", "g = _a", "g = c"]
    for line, level in zip(ax.lines, ["$b$", "_a", "c"], strict=True):
        own, (x, y) = data["g"] == level, line.get_data()
        assert (x[0], x[-1]) == (data["x"][own].min(), data["x"][own].max())
        np.testing.assert_allclose(y, np.polyval(np.polyfit(data["x"][own], data["y"][own], 1), x))


def test_several_predictors_give_observed_against_fitted_without_deleted_rows(data):
    weights = np.r_[0, 0, np.linspace(100, 900, 88)]
    m = tf.fit("y ~ x + z", data, weights=weights)
    np.testing.assert_allclose(points(m.plot(data, weights=weights)), np.c_[m.predict(data), data["y"]][2:])


def test_dates_are_on_a_date_axis(data):
    data["day"] = np.datetime64("2023-11-01") + np.arange(90)
    ax = tf.fit("y ~ day", data).plot(data)
    ax.figure.canvas.draw()
    np.testing.assert_allclose(points(ax)[:, 0], date2num(data["day"]))
    assert "Dec" in [label.get_text() for label in ax.get_xticklabels()]


def test_a_curve_skips_where_a_term_is_undefined():
    data = {"x": [-4.0, -3, -2, 2, 3, 4], "y": [1, 3, 2, 5, 4, 7]}
    x, y = tf.fit("y ~ sqrt(x * x - 1)", data).plot(data).lines[0].get_data()
    np.testing.assert_array_equal(np.isnan(y), np.abs(x) < 1)


def test_residual_plots_agree_with_the_hat_matrix(data):
    m, design = tf.fit("y ~ x", data), np.c_[np.ones(90), data["x"]]
    hat = design @ np.linalg.pinv(design)
    fitted, leverage = hat @ data["y"], hat.diagonal()
    standardised = (data["y"] - fitted) / m.sigma / np.sqrt(1 - leverage)
    normal = stats.norm.ppf((np.arange(90) + 0.5) / 90)
    np.testing.assert_allclose(points(m.plot(data, "residuals")), np.c_[fitted, data["y"] - fitted])
    np.testing.assert_allclose(points(m.plot(data, "leverage")), np.c_[leverage, standardised])
    np.testing.assert_allclose(points(m.plot(data, "qq")), np.c_[normal, np.sort(standardised)])


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x + g", "y ~ x + z + g"])
def test_overlay_of_the_model_itself_coincides(data, formula):
    m = tf.fit(formula, data)
    ax = m.plot(data, overlay={"_other": m.predict})
    assert legend(ax).count("_other") == 1
    if "z" in formula:
        np.testing.assert_allclose(np.sort(ax.collections[1].get_offsets(), 0), np.sort(points(ax), 0))
    else:
        np.testing.assert_allclose(ax.lines[1].get_xydata(), ax.lines[0].get_xydata())


def test_matrix_forms_and_given_axes(data):
    m, (_, given) = tf.fit_xy(data["x"], data["y"]), plt.subplots()
    assert m.plot((data["x"], data["y"]), ax=given) is given
    np.testing.assert_array_equal(points(m.plot(data["x"], data["y"])), points(given))


@pytest.mark.parametrize(("suffix", "start"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("PDF", b"%PDF")])
def test_saving_leaks_no_figure(data, tmp_path, suffix, start):
    tf.fit("y ~ x", data).plot(data, str(tmp_path / f"a.{suffix}"))
    assert [path.read_bytes()[: len(start)] for path in tmp_path.iterdir()] == [start]
    assert not plt.get_fignums()


def test_names_are_not_typeset(data, tmp_path):
    named = {"$x_1$ & 5%": data["x"], r"$\nonsense$": data["y"], "g": data["g"]}
    m = tf.fit(r"`$\nonsense$` ~ .", named)
    with plt.rc_context({"svg.fonttype": "none"}):
        for kind in ("fit", "coefficients"):
            m.plot(named, kind, path=tmp_path / "a.svg")
            assert ">$x_1$ &amp; 5%<" in (tmp_path / "a.svg").read_text()


def test_the_input_is_never_overwritten(tmp_path):
    (table := tmp_path / "rows.csv").write_text(text := "x,y\n1,2\n2,3\n3,5\n")
    (tmp_path / "link.png").symlink_to(table)
    m = tf.fit("y ~ x", table)
    for write in (lambda: m.plot(table, tmp_path / "link.png"), lambda: m.report(table, table)):
        with pytest.raises(tf.TruefitError, match="overwrite the input"):
            write()
    assert table.read_text() == text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"kind": "residual"}, "Did you mean 'residuals'"),
        ({"data": None}, "needs them"),
        ({"kind": "loss"}, "descent solver"),
        ({"kind": "cv"}, "cross-validation"),
        ({"path": "a.bmp"}, ".png, .svg or .pdf"),
        ({"pth": "a.png"}, "Did you mean 'path'"),
        ({"data": {"x": [np.nan], "y": [1.0]}}, "No row"),
    ],
)
def test_errors_say_what_to_do_and_leave_no_figure(data, arguments, message):
    with pytest.raises(tf.TruefitError, match=message):
        tf.fit("y ~ x", data).plot(**({"data": data} | arguments))
    assert not plt.get_fignums()


def test_descent_plots(data):
    m = tf.fit("y ~ x", data, solver="gd")
    np.testing.assert_array_equal(m.plot("loss").lines[0].get_ydata(), m.history)
    np.testing.assert_allclose(m.plot("descent").lines[0].get_xydata()[-1], m.coef)


def test_selection_plots_mark_the_choice(data):
    lasso, auto = tf.fit("y ~ x + z + g", data, penalty=tf.Lasso()), tf.fit("y ~ x", data, degree="auto")
    for m, kind, chosen in ((lasso, "cv", "alpha"), (lasso, "path", "alpha"), (auto, "cv", "degree")):
        assert m.plot(kind).lines[-1].get_xdata()[0] == m.to_dict()[chosen]
    assert set(legend(lasso.plot("path"))[:-1]) == set(lasso.terms[1:])
