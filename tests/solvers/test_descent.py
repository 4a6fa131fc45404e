"""The descent solvers against textbook loops on the rows, and against exact least squares."""

import dataclasses
import json

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import truefit as tf
from tests.oracles import exact_least_squares, powers
from tests.reference import R_MODELS, case_named, r_model
from truefit.engine.binding import bind_matrix
from truefit.engine.dataset import Dataset
from truefit.engine.opening import open_xy
from truefit.errors import ConvergenceError, OptionError
from truefit.solvers.descent import SGD, SOLVERS, Adam, GradientDescent, Momentum, descend, rows

PROMISES = {"gd": 1e-6, "momentum": 1e-6, "sgd": 1e-2, "adam": 1e-2}
every_solver = pytest.mark.parametrize("solver", PROMISES)
LINE = np.arange(1.0, 15.0)


def sample(seed=0, count=60):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(count, 3)) * (1, 2, 0.5) + (1, 0, -1)
    return X, X @ (1, -2, 3) + 4 + rng.normal(size=count), rng.uniform(0.2, 3, count)


def by_hand(**settings):
    rule = GradientDescent(start=[0.5], standardize=False, **settings)
    return tf.fit_xy(LINE, LINE, intercept=False, solver=rule)


def test_three_steps_by_hand():
    model = by_hand(step=0.01, iterations=3)
    assert_allclose(model.coef, [1 - 0.5 * 0.275**3], rtol=3e-16)
    assert_allclose(model.history, 72.5 / 2 * (0.5 * 0.275 ** np.arange(4)) ** 2, rtol=1e-12)
    assert np.isnan(model.stderr).all()
    assert "After 3 steps" in model.estimate.solution.notes[0]


def test_the_step_limit_by_hand():
    assert by_hand(step=0.027).coef[0] == 1
    with pytest.raises(ConvergenceError, match=r"0\.0276"):
        by_hand(step=0.03, iterations=3)
    with pytest.raises(ConvergenceError, match=r"0\.0414"):
        tf.fit_xy(LINE, LINE, intercept=False, solver=Momentum(0.042, momentum=0.5, standardize=False))


@pytest.mark.parametrize("solver", [*PROMISES, GradientDescent(0.01, standardize=False)])
def test_a_perfect_fit(solver):
    model = tf.fit_xy(LINE, LINE + 10, solver=solver)
    assert_allclose(model.coef, [10, 1], rtol=1e-13)
    assert model.mse == 0


@given(st.integers(0, 999), st.booleans(), st.booleans(), st.sampled_from([0.0, 0.7]), st.integers(1, 300))
def test_full_batch_iterates_are_the_textbook_loop(seed, intercept, standardize, momentum, steps):
    X, y, w = sample(seed)
    design = np.column_stack([np.ones(len(y)), X]) if intercept else X
    change = np.eye(design.shape[1])  # design @ change are the columns that the loop sees
    if standardize:
        if intercept:
            change[0, 1:] = -np.average(X, 0, w)
        change /= np.sqrt(np.average((design @ change) ** 2, 0, w))
    start = np.random.default_rng(seed).normal(size=len(change))
    theta, velocity, costs = np.linalg.solve(change, start), 0, []
    for _ in range(steps):
        error = design @ change @ theta - y
        costs.append(np.average(error**2, weights=w) / 2)
        velocity = momentum * velocity - 0.05 * (w * error) @ design @ change / w.sum()
        theta = theta + velocity
    settings = (0.05, steps, start, standardize)
    rule = Momentum(*settings, momentum=momentum) if momentum else GradientDescent(*settings)
    model = tf.fit_xy(X, y, weights=w, intercept=intercept, solver=rule)
    assert_allclose(model.coef, change @ theta, rtol=1e-10, atol=1e-12)
    assert_allclose(model.history, [*costs, model.mse / 2], rtol=1e-10)
    assert_allclose(model.mse, np.average((model.predict(X) - y) ** 2, weights=w), rtol=1e-10)


@pytest.mark.parametrize("kind", [SGD, Adam])
@pytest.mark.parametrize(
    ("batch_size", "schedule", "power"), [(1, None, 0), (7, "sqrt", 0.5), (60, "inverse", 1)]
)
def test_stochastic_iterates_are_the_textbook_loop(kind, batch_size, schedule, power, monkeypatch):
    monkeypatch.setattr(rows, "_WINDOW_CELLS", 0)  # batches must straddle windows
    X, y, w = sample(count=1500)
    y[3], w[700:720] = np.nan, 0
    rule = kind(0.01, 3, standardize=False, batch_size=batch_size, schedule=schedule, shuffle=False)
    model = tf.fit_xy(X, y, weights=w, solver=rule)
    used = (w > 0) & ~np.isnan(y)
    design, y, w = np.column_stack([np.ones(len(y)), X])[used], y[used], w[used] / w[used].mean()
    theta, mean, square, t = *np.zeros((3, 4)), 0
    for epoch in (1, 2, 3):
        for first in range(0, len(y), batch_size):
            batch, t = slice(first, first + batch_size), t + 1
            g = (w[batch] * (design[batch] @ theta - y[batch])) @ design[batch] / len(y[batch])
            if kind is Adam:
                mean, square = 0.9 * mean + 0.1 * g, 0.999 * square + 0.001 * g * g
                g = mean / (1 - 0.9**t) / (np.sqrt(square / (1 - 0.999**t)) + 1e-8)
            theta = theta - 0.01 / epoch**power * g
    assert_allclose(model.coef, theta, rtol=1e-9)
    assert len(model.history) == 4


@every_solver
@pytest.mark.parametrize("name", R_MODELS)
def test_defaults_on_the_r_reference_models(shared, solver, name):
    path, case = r_model(shared, name)
    model = tf.fit(case["formula"], path, weights=case["weights"], solver=solver)
    assert -1e-9 < model.sigma**2 * case["df_residual"] / case["rss"] - 1 < PROMISES[solver]
    if solver in ("gd", "momentum"):
        assert_allclose(model.coef, np.array(case["coef"], float), rtol=1e-6)
        assert_allclose(model.stderr, np.array(case["se"], float), rtol=1e-8)


def test_sgd_on_raw_units(shared):
    case, path = case_named(shared, "sgd_raw_units")
    model = tf.fit(case["formula"], path, solver="sgd")
    assert_allclose([model.mse, model.r2], [case["expect"]["mse"], case["expect"]["r2"]], rtol=0.01)


@every_solver
@given(
    st.integers(0, 999),
    st.sampled_from([(0, 1e-12), (0, 1e12), (2005, 15), (1.7e9, 1e4)]),
    st.integers(1, 4),
    st.sampled_from([1e-8, 1e-3, 10]),
    st.sampled_from([None, "zeros", "random"]),
)
def test_defaults_whatever_the_units(solver, seed, units, degree, noise, start):
    rng = np.random.default_rng(seed)
    z = rng.standard_t(3, 25)
    x, y = units[0] + units[1] * z, 1e3 * (5 + z + z**degree + noise * rng.normal(size=25))
    best = exact_least_squares(powers(x, degree), y).rss / 25
    model = tf.fit_xy(x, y, degree=degree, solver=SOLVERS[solver](start=start, seed=seed))
    assert_allclose(model.mse, best, rtol=PROMISES[solver])
    assert_allclose(np.mean((model.predict(x) - y) ** 2), best, rtol=PROMISES[solver] + 1e-12 / noise)


@every_solver
def test_aliased_constant_and_sparse_columns(solver):
    X, y, _ = sample()
    X = np.column_stack([np.where(X > 0.5, X, 0), np.full(len(y), 7.0), np.zeros(len(y))])
    X = np.column_stack([X, 2 * X[:, 0]])
    exact = exact_least_squares([np.ones(len(y)), *X.T], y)
    for matrix in (X, sparse.csr_array(X)):
        model = tf.fit_xy(matrix, y, solver=solver)
        assert_array_equal(np.isnan(model.coef), np.isnan(exact.coef))
        fitted = np.nansum(model.coef[1:] * X, axis=1) + model.coef[0]
        assert_allclose(np.sum((fitted - y) ** 2), exact.rss, rtol=PROMISES[solver])


@every_solver
def test_a_constant_response(solver):
    assert_allclose(tf.fit_xy(LINE, np.full(14, 3.3), solver=solver).coef, [3.3, 0], atol=1e-14)
    rule = SOLVERS[solver](start="random")
    assert_allclose(tf.fit_xy(LINE, np.full(14, 3.3), solver=rule).coef, [3.3, 0], atol=1e-13)


@pytest.mark.parametrize("solver", ["sgd", "adam"])
@pytest.mark.parametrize("noise", [1, 1e-3])
def test_sorted_rows_in_memory_and_in_pieces(solver, noise, monkeypatch):
    monkeypatch.setattr(rows, "_WINDOW_CELLS", 1 << 15)
    rng = np.random.default_rng(0)
    x = np.sort(rng.normal(size=24_000))
    group = np.repeat(["a", "b", "c"], 8_000)
    y = x + noise * (x * x + rng.normal(size=len(x))) + (group == "b")
    table = pl.DataFrame({"x": x, "g": group, "y": y})
    best = tf.fit("y ~ x + g", table).mse
    for data in (table, list(table.iter_slices(3_500))):
        model = tf.fit("y ~ x + g", data, solver=solver)
        assert_allclose(model.mse, best, rtol=0.01)
        assert len(model.history) < 200


def test_an_iterator_suits_only_full_batch_rules():
    X, y, _ = sample()
    table = pl.DataFrame({"x": X[:, 0], "y": y})
    assert_allclose(tf.fit("y ~ x", table.iter_slices(9), solver="gd").coef, tf.fit("y ~ x", table).coef)
    with pytest.raises(OptionError, match="second pass"):
        tf.fit("y ~ x", table.iter_slices(9), solver="sgd")


@every_solver
@pytest.mark.parametrize("strength", [1e-6, 1, 1e4])
@pytest.mark.parametrize("intercept", [True, False])
def test_ridge(solver, strength, intercept):
    X, y, _ = sample()
    X = np.column_stack([X, X[:, 0], X[:, 1] + 0.01 * X[:, 2] ** 2])
    source, names = open_xy(X, {"<y>": y})
    data = Dataset(source, bind_matrix(source, names, ("<y>",), intercept=intercept))
    measurement = data.measure()
    exponents = measurement.problem.columns.exponents[intercept:-1]
    weight_unit = measurement.moments.tally.weight_unit
    solution = descend(SOLVERS[solver](), measurement, data, np.ldexp(strength * weight_unit, -2 * exponents))

    design = np.column_stack([np.ones(len(y)), X])[:, 1 - intercept :]
    stacked = np.vstack([design, np.sqrt(strength) * np.eye(design.shape[1])[int(intercept) :]])
    target = np.concatenate([y, np.zeros(5)])
    best = exact_least_squares(stacked.T, target).rss
    reached = np.sum((stacked @ solution.coef[0] - target) ** 2)
    assert_allclose(reached, best, rtol=PROMISES[solver])
    assert_allclose(solution.details["history"][-1], reached / 2 / len(y), rtol=1e-9)
    assert_allclose(solution.model_df, np.sum(np.linalg.qr(stacked)[0][: len(y)] ** 2), rtol=1e-6)
    assert not solution.classical


@every_solver
def test_the_path_over_the_contours(solver):
    X, y, w = sample()
    x = 100 + 30 * X[:, 0]
    model = tf.fit_xy(x, y, weights=w, solver=SOLVERS[solver](0.05, 12, start=[1, 0.1]))
    found = model.details
    assert_allclose(found["iterates"][[0, -1]], [[1, 0.1], model.coef])
    costs = [np.average((a + b * x - y) ** 2, weights=w) / 2 for a, b in found["iterates"]]
    assert_allclose(model.history, costs, rtol=1e-10)
    away = found["iterates"] - found["optimum"]
    assert_allclose(found["minimum"] + np.sum(away @ found["curvature"] * away, 1) / 2, costs, rtol=1e-10)
    assert found["iterations"] == 12


def test_iterations_are_exact_past_convergence_unless_a_tolerance_is_given():
    X, y, _ = sample()
    model = tf.fit_xy(X, y, solver=GradientDescent(iterations=10_000))
    assert len(model.history) == 10_001
    assert_allclose(model.stderr, tf.fit_xy(X, y).stderr)
    loose = tf.fit_xy(X, y, solver=GradientDescent(0.1, 10_000, tolerance=1e-2))
    assert loose.history[-1] < 1.01 * model.history[-1] < loose.history[-2]
    assert np.isnan(loose.stderr).all()


@pytest.mark.parametrize("kind", [SGD, Adam])
def test_seeds(kind):
    X, y, _ = sample()
    first, again, other = (tf.fit_xy(X, y, solver=kind(seed=seed)).coef for seed in (0, 0, 1))
    assert_array_equal(first, again)
    assert (first != other).all()


def test_runs_that_cannot_converge_say_why():
    X, y, _ = sample()
    with pytest.raises(ConvergenceError, match=r"condition number.*standardize=True"):
        tf.fit_xy(X[:, 0] + 1e5, y, solver=GradientDescent(standardize=False))
    with pytest.raises(ConvergenceError, match="range of float64"):
        tf.fit_xy(X * 1e200, y, solver=GradientDescent(standardize=False))
    X[0] = 30
    safe = 2 / (1 + np.sum(((X - X.mean(0)) / X.std(0)) ** 2, axis=1).max())
    with pytest.raises(ConvergenceError, match=f"diverges.*{safe:.3g}"):
        tf.fit_xy(X, y, solver=SGD(0.6, 50))


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        *((GradientDescent, "step", value) for value in (0, -1, np.nan, "0.1", True)),
        *((GradientDescent, "start", value) for value in ("ones", [[1, 2]], [np.inf], ["a"])),
        (GradientDescent, "iterations", 2.5),
        (GradientDescent, "seed", -1),
        (GradientDescent, "standardize", "no"),
        (Momentum, "momentum", 1),
        (SGD, "batch_size", 0),
        (SGD, "schedule", "cosine"),
        (Adam, "beta2", 1),
    ],
)
def test_bad_settings(kind, name, value):
    with pytest.raises(OptionError, match=name):
        kind(**{name: value})


@pytest.mark.parametrize(("start", "message"), [([1], "2 terms: Intercept, x"), ([1, np.nan], "NaN")])
def test_a_start_that_does_not_suit_the_model(start, message):
    with pytest.raises(OptionError, match=message):
        tf.fit_xy(LINE, LINE, solver=GradientDescent(start=start))


@pytest.mark.parametrize("kind", SOLVERS.values())
def test_settings_survive_json(kind):
    rule = kind(np.float32(0.5), np.int64(3), np.array([1, 2]), np.True_)
    assert kind(**json.loads(json.dumps(dataclasses.asdict(rule)))) == rule
