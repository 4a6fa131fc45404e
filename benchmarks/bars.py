"""The jobs that have a speed bar."""

import compileall
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from sklearn import linear_model as sk
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

import truefit as tf
import truefit.sklearn as ours
from benchmarks.race import FASTEST, SKLEARN, Race, Work, as_columns, linear_data, sum_formula
from examples.houses import write_houses


def least_squares_peers(x: np.ndarray, y: np.ndarray, weights: np.ndarray | None = None) -> dict[str, Work]:
    from sklearnex.linear_model import LinearRegression

    return {
        SKLEARN: lambda: sk.LinearRegression().fit(x, y, weights),
        "scikit-learn-intelex": lambda: LinearRegression().fit(x, y, weights),
        "Ridge(0, cholesky)": lambda: sk.Ridge(0, solver="cholesky").fit(x, y, weights),
    }


def _fit_estimator(make: type, x: np.ndarray, y: np.ndarray, **options: object) -> Work:
    return lambda: make(**options).fit(x, y)


def least_squares() -> Iterator[Race]:
    shapes = [(4_000_000, 4, 2, 15), (1_000_000, 20, 2, 15), (200_000, 200, 2, 10), (20_000, 1_000, 1.3, 4)]
    for rows, columns, fastest, sklearn in [*shapes, (506, 13, 0, 4)]:
        x, y = linear_data(rows, columns)
        bars = {name: bar for name, bar in ((FASTEST, fastest), (SKLEARN, sklearn)) if bar}
        job, peers = f"Least squares {rows:,} x {columns:,}", least_squares_peers(x, y)
        yield Race(job, partial(tf.fit_xy, x, y), peers, bars)
        yield Race("... as an estimator", _fit_estimator(ours.LinearRegression, x, y), peers, bars)


def conditioning() -> Iterator[Race]:
    x, y = linear_data(1_000_000, 20)
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(20, 20)))[0]
    x = x * np.logspace(0, -8, 20) @ rotation
    peers = {SKLEARN: _fit_estimator(sk.LinearRegression, x, y)}
    yield Race("1,000,000 x 20, condition 1e8", partial(tf.fit_xy, x, y), peers, {SKLEARN: 4})


def polynomials() -> Iterator[Race]:
    x, y = linear_data(2_000_000, 1)
    pipeline = make_pipeline(PolynomialFeatures(5, include_bias=False), sk.LinearRegression())
    peers = {
        SKLEARN: lambda: pipeline.fit(x, y),
        "Polynomial.fit": lambda: np.polynomial.Polynomial.fit(x[:, 0], y, 5),
    }
    yield Race("Degree 5, 2,000,000 rows", partial(tf.fit_xy, x, y, degree=5), peers, {FASTEST: 5})
    x, y = linear_data(200_000, 1)
    search = GridSearchCV(pipeline, {"polynomialfeatures__degree": range(1, 9)}, cv=KFold(5, shuffle=True))
    peers = {SKLEARN: lambda: search.fit(x, y)}
    yield Race(
        "Degree 1..8 by 5-fold CV, 200,000 rows",
        partial(tf.fit_xy, x, y, degree="auto"),
        peers,
        {SKLEARN: 30},
    )


def formulas() -> Iterator[Race]:
    from pyfixest import feols

    frame, formula = pd.DataFrame(as_columns(*linear_data(1_000_000, 10))), sum_formula(10)
    frame["g"] = np.array([f"level {k}" for k in range(50)])[
        np.random.default_rng(0).integers(0, 50, len(frame))
    ]
    peers = {"pyfixest": lambda: feols(f"{formula} | g", frame, vcov="iid")}
    job = "Formula, 1,000,000 x 10 + a 50-level factor"
    yield Race(job, partial(tf.fit, f"{formula} + g", frame), peers, {FASTEST: 4})
    peers = {"pyfixest": lambda: feols(formula, frame, vcov="HC3")}
    yield Race("HC3 errors, 1,000,000 x 10", partial(tf.fit, formula, frame, vcov="HC3"), peers, {FASTEST: 4})


def prediction() -> Iterator[Race]:
    x, y = linear_data(1_000_000, 20)
    peers = {SKLEARN: partial(sk.LinearRegression().fit(x, y).predict, x)}
    yield Race("Predict 1,000,000 x 20", partial(tf.fit_xy(x, y).predict, x), peers, {SKLEARN: 2})
    yield Race(
        "... as an estimator", partial(ours.LinearRegression().fit(x, y).predict, x), peers, {SKLEARN: 2}
    )


def descent() -> Iterator[Race]:
    x, y = linear_data(1_000_000, 20)
    design = np.column_stack([np.ones(len(x)), x])

    def numpy_loop() -> None:
        theta = np.zeros(21)
        for _ in range(200):
            theta -= 0.1 / len(y) * (design.T @ (design @ theta - y))

    steps = partial(tf.fit_xy, x, y, solver=tf.GradientDescent(step=0.1, iterations=200, standardize=False))
    yield Race("200 gradient steps, 1,000,000 x 20", steps, {"NumPy loop": numpy_loop}, {FASTEST: 50})
    five = {"max_iter": 5, "tol": None, "random_state": 0}
    peers = {SKLEARN: _fit_estimator(sk.SGDRegressor, x, y, **five)}
    epochs = partial(tf.fit_xy, x, y, solver=tf.SGD(iterations=5))
    theirs = np.mean((sk.SGDRegressor(**five).fit(x, y).predict(x) - y) ** 2)
    for job, work in (
        ("5 SGD epochs, 1,000,000 x 20", epochs),
        ("... as an estimator", _fit_estimator(ours.SGDRegressor, x, y, **five)),
    ):
        loss = np.mean((work().predict(x) - y) ** 2)
        yield Race(f"{job} (MSE {loss:.4f} against {theirs:.4f})", work, peers, {SKLEARN: 5})


def penalties() -> Iterator[Race]:
    x, y = linear_data(200_000, 100)
    alphas = np.logspace(-3, 3, 20)
    for job, name, options, penalty, bar in [
        ("Ridge 200,000 x 100", "Ridge", {}, tf.Ridge(1.0, standardize=False), 4),
        (
            "Lasso 200,000 x 100",
            "Lasso",
            {"alpha": 0.1, "precompute": True},
            tf.Lasso(0.1, standardize=False),
            4,
        ),
        ("LassoCV, 5 folds", "LassoCV", {"cv": 5}, tf.Lasso(standardize=False), 15),
        ("RidgeCV, leave-one-out, 20 alphas", "RidgeCV", {"alphas": alphas}, None, 8),
    ]:
        peers = {SKLEARN: _fit_estimator(getattr(sk, name), x, y, **options)}
        if penalty:
            yield Race(job, partial(tf.fit_xy, x, y, penalty=penalty), peers, {SKLEARN: bar})
        estimator = _fit_estimator(getattr(ours, name), x, y, **options)
        yield Race("... as an estimator" if penalty else job, estimator, peers, {SKLEARN: bar})


def wide() -> Iterator[Race]:
    from skglm import Lasso

    x, noise = np.random.default_rng(0).normal(size=(500, 10_000)), np.random.default_rng(1).normal(size=500)
    y = x[:, :20].sum(axis=1) + noise
    alpha = 0.1 * np.abs(x.T @ (y - y.mean())).max() / 500
    peers = {
        SKLEARN: _fit_estimator(sk.Lasso, x, y, alpha=alpha),
        "skglm": _fit_estimator(Lasso, x, y, alpha=alpha),
    }
    yield Race(
        "Lasso 500 x 10,000", partial(tf.fit_xy, x, y, penalty=tf.Lasso(alpha, standardize=False)), peers
    )
    yield Race("... as an estimator", _fit_estimator(ours.Lasso, x, y, alpha=alpha), peers)


def many() -> Iterator[Race]:
    import polars_ols  # noqa: F401  (adds the least_squares namespace)

    keys = np.random.default_rng(0).integers(0, 10_000, 1_000_000)
    frame, formula = pl.DataFrame(as_columns(*linear_data(1_000_000, 5)) | {"g": keys}), sum_formula(5)
    target, features = pl.col("y").least_squares, [pl.col(f"x{index}") for index in range(5)]
    options = {"add_intercept": True, "mode": "coefficients"}
    peers = {"polars-ols": lambda: frame.group_by("g").agg(target.ols(*features, **options))}
    yield Race(
        "10,000 groups, 1,000,000 x 5",
        lambda: tf.fit_groups(formula, frame, by="g").coef,
        peers,
        {FASTEST: 10},
    )
    peers = {"polars-ols": lambda: frame.select(target.rolling_ols(*features, window_size=250, **options))}
    job = "Rolling window 250, 1,000,000 x 5"
    yield Race(job, lambda: tf.fit_rolling(formula, frame, window=250).coef, peers, {FASTEST: 2})


def files() -> Iterator[Race]:
    frame = pl.DataFrame(as_columns(*linear_data(1_320_000, 10)))
    with tempfile.TemporaryDirectory() as folder:
        clean, comma = Path(folder, "clean.csv"), Path(folder, "comma.csv")
        frame.write_csv(clean)
        frame.write_csv(comma, separator=";", decimal_comma=True)
        peers, size = {"bare polars.read_csv": partial(pl.read_csv, clean)}, clean.stat().st_size / 1e6
        yield Race(
            f"Fit from a {size:.0f} MB CSV", partial(tf.fit, "y ~ .", clean), peers, {FASTEST: 1 / 1.5}
        )
        yield Race("... with decimal commas", partial(tf.fit, "y ~ .", comma), peers, {FASTEST: 1 / 3})


def command() -> Iterator[Race]:
    compileall.compile_dir(Path(tf.__file__).parent, quiet=1)
    with tempfile.TemporaryDirectory() as folder:
        write_houses(Path(folder), rows=500)
        process = partial(subprocess.run, cwd=folder, check=True, capture_output=True)
        script = (
            "import pandas, statsmodels.formula.api as smf\n"
            "print(smf.ols('price ~ area + I(area**2)', pandas.read_excel('houses.xlsx')).fit().summary())"
        )
        mine = [sys.executable, "-m", "truefit", "fit", "houses.xlsx", "price ~ area", "--degree", "2"]
        peers = {"pandas + statsmodels": partial(process, [sys.executable, "-c", script])}
        yield Race("Command on a small xlsx, whole process", partial(process, mine), peers, {FASTEST: 2})


SUITES = (
    least_squares,
    conditioning,
    polynomials,
    formulas,
    prediction,
    descent,
    penalties,
    wide,
    many,
    files,
    command,
)
