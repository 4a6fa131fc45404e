import datetime
import json
import pickle
from functools import reduce
from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import truefit as tf
from tests.oracles import digits, exact_least_squares, powers
from truefit.errors import DataError, FormulaError, LimitError, OptionError
from truefit.model.groups import bind_by
from truefit.solvers.many import grouped

MODELS = [
    ("y ~ x + u", {}),
    ("y ~ x + u", {"weights": "w"}),
    ("y ~ x", {"degree": 6}),
    ("y ~ x + u", {"degree": 2, "interactions": True, "weights": "w"}),
    ("y ~ 0 + x + u", {}),
    ("y ~ 1", {}),
    ("y ~ x + u + I(2 * u)", {}),
    ("y ~ x * f", {"weights": "w"}),
    ("y ~ f + f:x + f:I(x**2)", {}),
    ("y ~ 0 + f + u", {}),
    ("y ~ u + f * h", {}),
    ("y ~ poly(x, 3) + scale(u) + f", {"weights": "w"}),
    ("y ~ center(x) * center(u)", {}),
]


def stores(seed=0, rows=900):
    """Six groups with very different offsets and scales. Two lack the baseline level, and one the last."""
    rng = np.random.default_rng(seed)
    g, t = rng.integers(0, 6, rows), rng.normal(size=rows)
    offset, scale = np.array([0, 1.7e9, 2000, 0, -5e12, 1e-9]), np.array([1, 60, 5, 1e-12, 1e9, 1e-12])
    level = np.clip(
        rng.integers(0, 4, rows), np.array([0, 1, 2, 0, 0, 0])[g], np.array([3, 3, 3, 2, 3, 3])[g]
    )
    u = rng.normal(size=rows)
    y = (3 + t + 0.3 * t**2 - u + level + rng.normal(size=rows)) * 10.0 ** (4 * g - 8)
    u[rng.random(rows) < 0.05] = np.nan
    w = rng.uniform(0.1, 3, rows) * 10.0 ** (3 * g) * (rng.random(rows) > 0.05)
    columns = {"g": g, "x": offset[g] + scale[g] * t, "u": u, "y": y, "w": w}
    return pl.DataFrame(columns | {"f": np.array(list("abcd"))[level], "h": rng.choice(["p", "q"], rows)})


def assert_each_equals_fit(result, data, formula, options):
    metrics, predicted = result.plain_metrics(), result.predict(data, unseen="missing")
    for at, key in enumerate(result.groups):
        rows = data.filter(pl.col("g") == key)
        want = tf.fit(formula, rows, **options)
        places = [result.terms.index(term) for term in want.terms]
        assert np.isnan(np.delete(result.coef[at], places)).all()
        assert result[key].terms == want.terms
        for got in (result.coef[at, places], result[key].coef):
            np.testing.assert_allclose(got, want.coef, rtol=1e-11)
        np.testing.assert_allclose(result.stderr[at, places], want.stderr, rtol=1e-11)
        for name in ("nobs", "rank", "r2", "mse", "sigma"):
            assert metrics[name][at] == pytest.approx(getattr(want, name), rel=1e-11, abs=0)
        assert result[key].metrics()["loglik"] == pytest.approx(want.metrics()["loglik"], rel=1e-11)
        np.testing.assert_allclose(
            predicted[data["g"].to_numpy() == key],
            want.predict(rows, unseen="missing"),
            rtol=1e-11,
            atol=1e-11 * rows["y"].std(),
        )


@pytest.mark.parametrize(("formula", "options"), MODELS)
@pytest.mark.parametrize("batch", [None, 70])
def test_each_group_equals_a_fit_of_its_rows(formula, options, batch):
    data = stores()
    given = data if batch is None else data.sort("f", descending=True).iter_slices(batch)
    assert_each_equals_fit(tf.fit_groups(formula, given, by="g", **options), data, formula, options)


@given(seed=st.integers(0, 10_000), cuts=st.lists(st.integers(1, 119), max_size=8), degree=st.integers(1, 5))
def test_any_split_gives_the_exact_polynomial(seed, cuts, degree):
    data = stores(seed, 400).filter(pl.col("g").is_in([1, 3])).sort("x")
    edges = [0, *sorted(set(cuts)), 400]
    batches = (data[a:b] for a, b in pairwise(edges) if a < len(data))
    rows = data.filter(pl.col("g") == 1)
    want = exact_least_squares(powers(rows["x"], degree), rows["y"])
    got = tf.fit_groups("y ~ x", batches, by="g", degree=degree)
    assert digits(got.coef[0], want.coef) > 12
    assert digits(got.stderr[0], want.stderr) > 12


def test_states_survive_pickling_and_merge_in_any_tree():
    data, formula = stores(), "y ~ x * f"

    def state(rows):
        dataset, by = bind_by(formula, rows, "g", 1, False, None, {})
        (batch,) = dataset.batches([("g", "label")])
        return pickle.loads(pickle.dumps(grouped._measure(dataset.spec, by, batch, 0)))

    states = [state(rows) for rows in data.iter_slices(100)]
    backwards = reduce(lambda later, earlier: grouped._gather(earlier, later), reversed(states))
    want = tf.fit_groups(formula, data, by="g").coef
    np.testing.assert_allclose(grouped._merged(backwards).solve().coef, want, rtol=1e-11)


def test_many_groups_from_a_file(tmp_path):
    rng = np.random.default_rng(1)
    g, x = rng.permutation(np.arange(60_000) % 3000), rng.integers(0, 1000, 60_000)
    pl.DataFrame({"g": g, "x": x, "y": g + (g % 7) * x}).write_csv(tmp_path / "many.csv")
    result = tf.fit_groups("y ~ .", tmp_path / "many.csv", by="g")
    assert result.groups == list(range(3000))
    np.testing.assert_allclose(result.coef, np.c_[np.arange(3000), np.arange(3000) % 7], atol=1e-12)


def test_a_spike_that_the_sample_misses_cannot_overflow():
    rng = np.random.default_rng(2)
    x = rng.normal(size=100) * 1e-100
    x[1] = 1e100
    data = {"g": np.zeros(100, int), "x": x, "y": rng.normal(size=100)}
    want = exact_least_squares(powers(x, 1), data["y"])
    assert digits(tf.fit_groups("y ~ x", data, by="g").coef[0], want.coef) > 12


def awkward():
    return {
        "g": ["fine"] * 4 + ["flat"] * 3 + ["one", "empty", None],
        "x": [1.0, 2, 3, 5, 7, 7, 7, 1, None, 4],
        "y": [1.0, 3, 2, 6, 1, 2, 6, 9, 1, 4],
    }


def test_bad_groups_are_marked_and_spoil_no_other():
    result = tf.fit_groups("y ~ x", awkward(), by="g")
    assert result.groups == ["empty", "fine", "flat", "one"]
    assert result.metrics()["status"].to_list() == ["no rows", "ok", "aliased", "too few rows"]
    np.testing.assert_allclose(result.coef[1], np.polyfit([1, 2, 3, 5], [1, 3, 2, 6], 1)[::-1])
    np.testing.assert_allclose(result.coef[[0, 2, 3]], [[np.nan, np.nan], [3, np.nan], [9, np.nan]])
    assert result.missing_keys == 1
    assert "1 row left out for a missing key" in repr(result)
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["coef"][2] == [3, None]
    np.testing.assert_allclose(result.predict(awkward())[6:], [3, 9, np.nan, np.nan])
    with pytest.raises(DataError, match="no usable row"):
        result["empty"]


def test_a_group_with_too_few_values_for_poly_says_so():
    result = tf.fit_groups("y ~ poly(x, 2)", awkward(), by="g")
    assert result.metrics()["status"].to_list() == ["no rows", "ok", "not fitted", "not fitted"]
    with pytest.raises(DataError, match="different values"):
        result["flat"]


def test_the_table_is_that_of_each_fit():
    data = pd.DataFrame(stores().to_dict(as_series=False))
    table = tf.fit_groups("y ~ x + u", data, by=["h", "g"]).coefficients(0.9)
    want = tf.fit("y ~ x + u", data.query("h == 'q' and g == 2")).coefficients(level=0.9)
    got = table.query("h == 'q' and g == 2").drop(columns=["h", "g"]).reset_index(drop=True)
    pd.testing.assert_frame_equal(got, want, rtol=1e-10, atol=0)


def test_keys_of_any_kind():
    days = [datetime.date(2024, 1, day) for day in (10, 2)]
    data = pd.DataFrame(
        {
            "day": pd.to_datetime(days * 4),
            "term": [1.5, 1.5, 1.0, 1.0] * 2,
            "size": pd.Categorical(["small"] * 4 + ["large"] * 4, ["small", "large"], ordered=True),
            "y": np.arange(8.0),
        }
    )
    result = tf.fit_groups("y ~ .", data, by=["size", "day", "term"])
    assert result.groups[:2] == [("small", "2024-01-02", 1), ("small", "2024-01-02", 1.5)]
    assert result["large", days[0], 1.0].coef == [6]
    assert ("large", days[0], 2) not in result
    assert list(result.coefficients())[:4] == ["size", "day", "by_term", "term"]
    np.testing.assert_allclose(result.predict(data), data["y"])


def test_unseen_groups_and_levels():
    result = tf.fit_groups("y ~ u + f", stores(), by="g")
    for new, message in [({"g": [0, 17]}, "g = 17 in row 1"), ({"g": [0, 1]}, "'a' in row 1.* g = 1")]:
        new |= {"u": 0.5, "f": "a"}
        with pytest.raises(DataError, match=message):
            result.predict(new)
        assert np.isnan(result.predict(new, unseen="missing")).tolist() == [False, True]
    with pytest.raises(DataError, match="no group 17"):
        result[17]


def test_the_rows_of_a_group_suit_its_fit():
    data = stores()
    rows = data.filter(pl.col("g") == 2)
    got = tf.fit_groups("y ~ x + u", data, by="g")[2].diagnostics(rows)
    np.testing.assert_allclose(got["leverage"], tf.fit("y ~ x + u", rows).diagnostics(rows)["leverage"])


@pytest.mark.parametrize(
    ("change", "by", "error", "message"),
    [
        ({}, [], OptionError, "at least one"),
        ({}, np.arange(10), OptionError, "name of a column"),
        ({}, "gg", DataError, "gg"),
        ({"g": [None] * 10}, "g", DataError, "10 have a missing value"),
        ({"x": [0, 1, 2, 3, 4, np.inf, 6, 7, 8, 9]}, "g", DataError, "inf in row 5"),
        ({"g": [], "x": [], "y": []}, "g", DataError, "no rows"),
    ],
)
def test_refusals(change, by, error, message):
    with pytest.raises(error, match=message):
        tf.fit_groups("y ~ x", awkward() | change, by=by)


def test_too_many_cross_products_are_refused():
    rows = np.arange(20_000)
    with pytest.raises(LimitError, match="10,000 groups"):
        tf.fit_groups("y ~ C(f)", {"y": rows, "f": rows % 500, "g": rows // 2}, by="g")


def test_a_mean_is_never_borrowed_from_other_groups():
    with pytest.raises(FormulaError, match="for each group"):
        tf.fit_groups("y ~ abs(center(x))", awkward(), by="g")
