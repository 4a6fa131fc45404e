"""However the rows are cut up, by batches, files, updates or Dask, the fit is that of the whole."""

import os
import signal
from itertools import pairwise

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from hypothesis import given
from hypothesis import strategies as st

import truefit as tf
from truefit.errors import OptionError

ROWS = 600
FORMULAS = [
    "y ~ year + I(year**2) + I(year**3) + I(year**4)",
    "y ~ g * year + h:x",
    "y ~ poly(year, 3) + scale(x) * g",
    "center(y) ~ 0 + g:h + center(year):center(x)",
]


def make_data():
    """Sorted, with no usable row at first, and with the baseline level arriving last."""
    rng = np.random.default_rng(0)
    year = np.sort(rng.uniform(1990, 2020, ROWS))
    g = np.where(np.arange(ROWS) > ROWS - 30, "a", rng.choice(["b", "c"], ROWS))
    data = pd.DataFrame(
        {"year": year, "x": rng.normal(1e6, 1, ROWS), "g": g, "h": rng.choice(["u", "v"], ROWS)}
    )
    data["w"] = rng.integers(0, 4, ROWS)
    data["y"] = np.sin(year / 5) + (g == "a") + rng.normal(size=ROWS)
    data.loc[:12, "y"] = np.nan
    return data


DATA = make_data()


def assert_same(got, want):
    assert (got.terms, got.nobs, got.rank) == (want.terms, want.nobs, want.rank)
    np.testing.assert_allclose([got.coef, got.stderr], [want.coef, want.stderr], rtol=1e-11)
    np.testing.assert_allclose([got.r2, got.mse], [want.r2, want.mse], rtol=1e-11)
    np.testing.assert_allclose(got.predict(DATA), want.predict(DATA), atol=1e-11)


@given(st.sampled_from(FORMULAS), st.lists(st.integers(1, ROWS), max_size=6), st.sampled_from([None, "w"]))
def test_any_split_into_batches(formula, cuts, weights):
    batches = (DATA[start:stop] for start, stop in pairwise([0, *sorted(cuts), ROWS]))
    assert_same(tf.fit(formula, batches, weights=weights), tf.fit(formula, DATA, weights=weights))


@pytest.mark.parametrize("formula", FORMULAS)
def test_updates_equal_a_refit_also_after_loading(formula, tmp_path):
    first = tf.fit(formula, DATA[:100], weights="w")
    first.update(DATA[100:101]).update(DATA[101:400]).save(tmp_path / "m.json")
    assert_same(tf.load(tmp_path / "m.json").update(DATA[400:]), tf.fit(formula, DATA, weights="w"))
    assert first.nobs < 100


def test_updates_of_arrays_and_penalties():
    x, y, w = DATA[["year", "x"]].to_numpy(), DATA.y.to_numpy(), DATA.w.to_numpy()
    for options in ({"degree": 2}, {"penalty": tf.Lasso(0.01)}, {"penalty": tf.Ridge(3.0)}, {"solver": "gd"}):
        m = tf.fit_xy(x[:200], y[:200], weights=w[:200], **options).update(x[200:], y[200:], weights=w[200:])
        np.testing.assert_allclose(m.coef, tf.fit_xy(x, y, weights=w, **options).coef, rtol=1e-6)


@pytest.mark.parametrize(
    "options", [{"vcov": "HC1"}, {"degree": "auto"}, {"penalty": tf.Ridge()}, {"solver": "sgd"}]
)
def test_an_update_that_needs_the_old_rows_is_refused(options):
    with pytest.raises(OptionError, match="rows"):
        tf.fit("y ~ year", DATA, **options).update(DATA)


def test_a_stream_may_start_with_no_values_to_tell_a_column_by():
    batches = iter([DATA[:0], DATA[:5].assign(g=np.nan), DATA[5:]])
    assert_same(tf.fit("y ~ year + g", batches), tf.fit("y ~ year + g", DATA))


def test_a_streamed_fit_is_known_to_have_the_same_rows():
    streamed = tf.fit("y ~ year + x", (DATA[start : start + 70] for start in range(0, ROWS, 70)), weights="w")
    assert "F" in tf.compare(tf.fit("y ~ year", DATA, weights="w"), streamed).summary()


def test_a_list_of_files(tmp_path):
    DATA[:250].to_csv(tmp_path / "a.csv", index=False)
    DATA[250:].to_parquet(tmp_path / "b.parquet")
    paths = [tmp_path / "a.csv", tmp_path / "b.parquet"]
    for formula in (FORMULAS[2], "y ~ exp(scale(year))"):
        assert_same(tf.fit(formula, paths, vcov="HC3"), tf.fit(formula, DATA, vcov="HC3"))


@pytest.mark.parametrize(("formula", "options"), [("y ~ x", {"vcov": "HC3"}), ("y ~ exp(scale(x))", {})])
def test_an_iterator_says_what_needs_a_second_pass(formula, options):
    with pytest.raises(OptionError, match=r"(HC3|scale\(x\)).* second pass"):
        tf.fit(formula, iter([DATA[:300], DATA[300:]]), **options)


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1, "silence_logs": 50}
    with LocalCluster(n_workers=2, processes=True, **options) as cluster, Client(cluster) as connected:
        yield connected


@pytest.mark.parametrize("formula", FORMULAS)
def test_dask_frames(client, formula):
    frame = dd.from_pandas(DATA, npartitions=7)
    m = tf.fit(formula, frame, weights="w", cluster="h")
    assert_same(m, tf.fit(formula, DATA, weights="w", cluster="h"))
    np.testing.assert_array_equal(m.predict(frame), m.predict(DATA))


@pytest.mark.parametrize(
    "options",
    [
        {"penalty": tf.Lasso(0.01)},
        {"penalty": tf.Lasso()},
        {"degree": "auto"},
        {"penalty": tf.Ridge(), "cv": tf.CrossValidation(groups="h")},
        {"penalty": tf.Ridge(), "cv": tf.CrossValidation(ordered=True)},
    ],
)
def test_dask_penalties_and_cross_validation(client, options):
    got, want = (
        tf.fit("y ~ year + x + g", data, weights="w", **options)
        for data in (dd.from_pandas(DATA, npartitions=7), DATA)
    )
    assert_same(got, want)
    if "cv" in want.details:
        np.testing.assert_allclose(got.details["cv"]["mse"], want.details["cv"]["mse"], rtol=1e-10)


def test_dask_needs_the_groups_of_folds_as_a_column(client):
    with pytest.raises(OptionError, match="name of a column"):
        cv = tf.CrossValidation(groups=DATA.h)
        tf.fit("y ~ year", dd.from_pandas(DATA, npartitions=2), degree="auto", cv=cv)


@pytest.mark.parametrize("formula", FORMULAS[:3])
def test_dask_groups(client, formula):
    got, want = (
        tf.fit_groups(formula.replace("h:x", "x"), data, by="h", weights="w")
        for data in (dd.from_pandas(DATA, npartitions=7), DATA)
    )
    assert (got.groups, got.terms) == (want.groups, want.terms)
    np.testing.assert_allclose([got.coef, got.stderr], [want.coef, want.stderr], rtol=1e-11)


def test_dask_arrays(client):
    x, y = DATA[["year", "x"]].to_numpy(), DATA.y.to_numpy()
    m = tf.fit_xy(da.from_array(x, chunks=(70, 1)), da.from_array(y, chunks=200), degree=3, weights=DATA.w)
    np.testing.assert_allclose(m.coef, tf.fit_xy(x, y, degree=3, weights=DATA.w).coef, rtol=1e-11)


def test_paths_on_a_scheduler(client, tmp_path):
    DATA[:300].to_parquet(tmp_path / "a.parquet")
    DATA[300:].to_csv(tmp_path / "b.csv", index=False)
    m = tf.fit(FORMULAS[1], sorted(tmp_path.iterdir()), scheduler=client.scheduler.address)
    assert_same(m, tf.fit(FORMULAS[1], DATA))


def test_an_error_on_a_worker_names_its_place(client):
    with pytest.raises(
        tf.TruefitError, match=r"log\(year - 1991\) has no finite value in row \d+ of partition 0"
    ):
        tf.fit("x ~ log(year - 1991)", dd.from_pandas(DATA, npartitions=3))


def test_a_worker_killed_in_the_middle_of_a_fit(client, tmp_path):
    marker, test_process = tmp_path / "killed", os.getpid()

    def die_once(part):
        if 400 in part.index and not marker.exists() and os.getpid() != test_process:
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return part

    frame = dd.from_pandas(DATA, npartitions=9)
    assert_same(
        tf.fit(FORMULAS[2], frame.map_partitions(die_once, meta=frame._meta)), tf.fit(FORMULAS[2], DATA)
    )
    assert marker.exists()
