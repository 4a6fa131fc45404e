"""Each interface and each feature at three sizes, on shapes that no bar uses. The bar is the fastest peer."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import statsmodels.api as sm
from scipy import sparse
from sklearn import linear_model as sk

import truefit as tf
import truefit.sklearn as ours
from benchmarks.bars import least_squares_peers
from benchmarks.race import SKLEARN, Race, Work, as_columns, linear_data, sum_formula

COLUMNS = 7
SIZES = (487, 1_000_003, 10_000_019)
FORMULA = sum_formula(COLUMNS)
NAMES = [f"x{index}" for index in range(COLUMNS)]


def _after(load: Callable[[], tuple[Any, Any, Any]], large: bool) -> dict[str, Work]:
    """The peers, each run on what `load` gives. At ten million rows the slowest is left out."""
    names = list(least_squares_peers(np.empty(0), np.empty(0)))[large:]
    return {name: lambda name=name: least_squares_peers(*load())[name]() for name in names}


def _from_frame(frame: Any) -> tuple[Any, Any, Any]:
    if "w" not in frame.columns:
        return frame[NAMES], frame["y"], None
    frame = frame.dropna() if isinstance(frame, pd.DataFrame) else frame.drop_nulls()
    return frame[NAMES], frame["y"], frame["w"]


def _complete(x: np.ndarray, y: np.ndarray, weights: np.ndarray | None) -> tuple[Any, Any, Any]:
    if weights is None:
        return x, y, None
    kept = ~np.isnan(x).any(axis=1)
    return x[kept], y[kept], weights[kept]


def interfaces() -> Iterator[Race]:
    for rows in SIZES:
        x, y = linear_data(rows, COLUMNS)
        for weights in (None, np.random.default_rng(0).uniform(0.5, 2, rows)):
            label, large = f"{rows:,} rows{'' if weights is None else ', weights and gaps'}", rows > 2e6
            if weights is None:
                yield Race(
                    f"{label}: estimator",
                    partial(ours.LinearRegression().fit, x, y),
                    _after(partial(_complete, x, y, None), large),
                )
            else:
                x[::97, 2] = np.nan
            for name, matrix in (
                ("C array", x),
                ("Fortran array", np.asfortranarray(x)),
                ("float32", x.astype(np.float32)),
            ):
                peers = _after(partial(_complete, matrix, y, weights), large)
                yield Race(f"{label}: {name}", partial(tf.fit_xy, matrix, y, weights=weights), peers)
            frame = pl.DataFrame(
                as_columns(x, y) | ({} if weights is None else {"w": weights}), nan_to_null=True
            )
            fit = partial(tf.fit, FORMULA, weights=None if weights is None else "w")
            for name, table in (("pandas", frame.to_pandas()), ("polars", frame)):
                yield Race(
                    f"{label}: {name}", partial(fit, table), _after(partial(_from_frame, table), large)
                )
            formats = {
                "csv": (frame.write_csv, pl.read_csv),
                "parquet": (frame.write_parquet, pl.read_parquet),
            }
            if rows < 1_000:
                formats["xlsx"] = (frame.write_excel, partial(pd.read_excel, engine="calamine"))
            for suffix, (write, read) in formats.items():
                with tempfile.TemporaryDirectory() as folder:
                    write(path := Path(folder, f"data.{suffix}"))
                    peers = _after(lambda read=read, path=path: _from_frame(read(path)), rows > 1_000)
                    yield Race(f"{label}: {suffix}", partial(fit, path), peers)
        x = sparse.random_array((rows, 60), density=0.03, rng=0, format="csr")
        peers = {SKLEARN: partial(sk.LinearRegression().fit, x, y)}
        yield Race(f"{rows:,} rows: sparse, 60 columns", partial(tf.fit_xy, x, y), peers)


def _features(rows: int) -> Iterator[tuple[str, Work, dict[str, Work]]]:
    x, y = linear_data(rows, COLUMNS)
    design, firms = sm.add_constant(x), np.random.default_rng(0).integers(0, rows // 20, rows)
    fit, model, theirs = partial(tf.fit_xy, x, y), tf.fit_xy(x, y), sm.OLS(y, design).fit()

    def errors(kind: str, **settings: object) -> dict[str, Work]:
        return {"statsmodels": lambda: sm.OLS(y, design).fit(cov_type=kind, cov_kwds=settings or None).bse}

    def sklearn(estimator: Any) -> dict[str, Work]:
        return {SKLEARN: partial(estimator.fit, x, y)}

    yield "predict", partial(model.predict, x), {SKLEARN: partial(sk.LinearRegression().fit(x, y).predict, x)}
    yield (
        "fit and summary",
        lambda: fit().summary(),
        {"statsmodels": lambda: str(sm.OLS(y, design).fit().summary())},
    )
    yield "HC1", lambda: fit(vcov="HC1").stderr, errors("HC1")
    yield "clusters", lambda: fit(cluster=firms).stderr, errors("cluster", groups=firms)
    yield "Newey-West", lambda: fit(lags=4).stderr, errors("HAC", maxlags=4)
    yield (
        "intervals",
        partial(model.intervals, x),
        {"statsmodels": lambda: theirs.get_prediction(design).conf_int(obs=True)},
    )
    yield (
        "diagnostics",
        partial(model.diagnostics, x, y),
        {"statsmodels": lambda: theirs.get_influence().cooks_distance},
    )
    yield "ridge", partial(fit, penalty=tf.Ridge(1.0)), sklearn(sk.Ridge(1.0))
    yield "elastic net", partial(fit, penalty=tf.ElasticNet(0.01)), sklearn(sk.ElasticNet(0.01))
    yield "lasso by CV", partial(fit, penalty=tf.Lasso()), sklearn(sk.LassoCV())
    yield "SGD to convergence", partial(fit, solver="sgd"), sklearn(sk.SGDRegressor())


def features() -> Iterator[Race]:
    for rows in SIZES:
        for name, work, peers in _features(rows):
            yield Race(f"{rows:,} rows: {name}", work, peers)


SUITES = (interfaces, features)
