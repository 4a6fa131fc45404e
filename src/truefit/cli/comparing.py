"""`truefit compare`: every solver beside scikit-learn."""

import json
import math
import time
import warnings
from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from truefit.api import fit_dataset
from truefit.cli.files import opened, with_names_quoted
from truefit.cli.terminal import note
from truefit.engine.binding import attach, bind_formula
from truefit.engine.dataset import Dataset
from truefit.errors import ConvergenceError, MissingExtraError, OptionError, check_whole
from truefit.formula.batch import Batch, Labels
from truefit.formula.encoding import encode, numbers
from truefit.inference.estimate import Estimate
from truefit.model.options import Options
from truefit.report.numbers import significant
from truefit.report.rendering import render_table
from truefit.solvers.descent import SOLVERS
from truefit.sources import open_source

_SKLEARN = "scikit-learn"


class Rows(NamedTuple):
    """The usable rows as scikit-learn takes them: the model's columns, without the intercept."""

    x: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    used: np.ndarray  # which of the file's rows these are
    train: np.ndarray  # which of these are for training


class Outcome(NamedTuple):
    coef: np.ndarray
    mse: float  # of the fit to all rows
    held_out: np.ndarray  # predictions for all rows, by the fit to the training rows
    seconds: float


def run(given: Namespace) -> None:
    try:
        from sklearn.linear_model import LinearRegression, SGDRegressor
    except ImportError:
        raise MissingExtraError.of("truefit compare", "sklearn") from None
    check_whole("--seed", given.seed, 0)
    with opened(given, [given.plot]) as source:
        _, named = attach(source, weights=given.weights)
        formula = with_names_quoted(given.formula, source)
        spec = bind_formula(formula, source, given.degree, given.interactions, named["weights"])
        exact = fit_dataset(Dataset(source, spec))  # so that errors name the rows of the file
        data = _in_memory(Dataset(source, exact.estimate.design.spec))
    rows = _split(exact.estimate, data, given.test_size, given.seed)
    outcomes = {"truefit": _ours(data, rows, Options())}
    peer = LinearRegression(fit_intercept=spec.intercept)
    if rows.x.shape[1] == 0:
        raise OptionError("scikit-learn needs at least one predictor. Add one to the formula.")
    outcomes[_SKLEARN] = _theirs(peer, rows)
    for name, rule in SOLVERS.items():
        try:
            outcomes[f"truefit {name}"] = _ours(data, rows, Options(solver=rule(seed=given.seed)))
        except ConvergenceError as error:
            note(f"{name}: {error}")
    try:
        sgd = SGDRegressor(fit_intercept=spec.intercept, random_state=given.seed)
        outcomes[f"{_SKLEARN} SGD"] = _theirs(sgd, rows)
    except ValueError:
        note("scikit-learn's SGDRegressor overflowed.")
    if given.plot is not None:

        def curve(columns: dict[str, Any]) -> np.ndarray:
            batch = next(open_source(columns).batches(spec.predictor_fields))
            x = _columns(exact.estimate, batch, response=False)[:, :-1]
            return np.asarray(x @ peer.coef_ + peer.intercept_)

        exact.plot(source, path=given.plot, overlay={_SKLEARN: curve})
        note(f"Wrote {given.plot}")
    _show(exact.terms, outcomes, rows, given.json)


def _in_memory(data: Dataset) -> Dataset:
    """The model's columns, held so that no timing includes parsing."""
    parts: dict[str, list[np.ndarray]] = {}
    fields = {field[0]: field for field in sorted(data.spec.fields, key=lambda field: field[1] != "label")}
    for batch in data.batches():
        for name, field in fields.items():
            values = batch.columns[field]
            if isinstance(values, Labels):
                values = np.array([*values.levels, None], object)[values.codes]
            parts.setdefault(name, []).append(
                values.astype("datetime64[us]") if field[1] == "time" else values
            )
    return Dataset(open_source({name: np.concatenate(each) for name, each in parts.items()}), data.spec)


def _columns(estimate: Estimate, batch: Batch, response: bool = True) -> np.ndarray:
    """[row, the model's columns but the intercept, then the response], in the user's units."""
    columns, units = estimate.problem.columns, estimate.units.copy()
    units[0, 0] = 1
    block = encode(batch, estimate.design, response=response, weighted=False)
    values = np.ldexp(block.combine(units, columns.dense(), True).T, columns.exponents)
    return values[:, int(columns.intercept) :]


def _split(estimate: Estimate, data: Dataset, test_size: float, seed: int) -> Rows:
    (batch,), name = data.batches(), data.spec.recipe.weights
    table = _columns(estimate, batch)
    used = ~np.isnan(table[:, -1])
    size, weights = int(used.sum()), np.ones(batch.size) if name is None else numbers(batch, data.spec, name)
    if not 0 < test_size < 1 or math.ceil(test_size * size) >= size:
        raise OptionError(f"--test-size {test_size} leaves no rows to train or to test on, out of {size:,}.")
    # The same rows as scikit-learn's train_test_split(random_state=seed) holds out.
    train = np.ones(size, bool)
    train[np.random.RandomState(seed).permutation(size)[: math.ceil(test_size * size)]] = False
    return Rows(table[used, :-1], table[used, -1], weights[used].astype(np.float64), used, train)


def _timed(work: Callable[[], Any]) -> tuple[Any, float]:
    """The result, and the best time of up to five runs: the first one loads code."""
    times: list[float] = []
    while len(times) < 2 or (len(times) < 5 and sum(times[1:]) < 0.2):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return result, min(times)


def _ours(data: Dataset, rows: Rows, options: Options) -> Outcome:
    whole, seconds = _timed(partial(fit_dataset, data, options))
    weights = np.zeros(len(rows.used))
    weights[rows.used] = rows.weights * rows.train
    source, named = attach(data.source, weights=weights)
    training = fit_dataset(replace(data.respecified(weights=named["weights"]), source=source), options)
    return Outcome(whole.coef, whole.mse, training.predict(data.source, unseen="missing")[rows.used], seconds)


def _theirs(model: Any, rows: Rows) -> Outcome:
    def fit(chosen: Any) -> Any:
        return model.fit(
            rows.x[chosen], rows.y[chosen], sample_weight=rows.weights[chosen] if weighted else None
        )

    weighted = (rows.weights != 1).any()
    with warnings.catch_warnings(action="ignore"):
        held_out = fit(rows.train).predict(rows.x)
        seconds = _timed(partial(fit, slice(None)))[1]
        fitted = model.predict(rows.x)
    coef = np.append(model.intercept_, model.coef_) if model.fit_intercept else model.coef_
    return Outcome(coef, _mse(fitted, rows, np.ones_like(rows.train)), held_out, seconds)


def _mse(predicted: np.ndarray, rows: Rows, chosen: np.ndarray) -> float:
    with np.errstate(all="ignore"):
        return float(np.sum((rows.weights * (rows.y - predicted) ** 2)[chosen]) / rows.weights[chosen].sum())


def _show(terms: list[str], outcomes: dict[str, Outcome], rows: Rows, as_json: bool) -> None:
    from truefit.model.description import plain

    # A category that no training row has cannot be predicted, so its rows are scored for nobody.
    test = ~rows.train & ~np.isnan(outcomes["truefit"].held_out)
    scores = {
        name: {
            "mse": outcome.mse,
            "train_mse": _mse(outcome.held_out, rows, rows.train),
            "test_mse": _mse(outcome.held_out, rows, test),
            "seconds": outcome.seconds,
        }
        for name, outcome in outcomes.items()
    }
    sizes = {"nobs": len(rows.y), "train_rows": int(rows.train.sum()), "test_rows": int(test.sum())}
    if as_json:
        fits = {name: {"coef": outcomes[name].coef, **each} for name, each in scores.items()}
        print(json.dumps(plain({"terms": terms, **sizes, "fits": fits})))
        return
    table: dict[str, Any] = {"method": list(scores)}
    for title, key in (("MSE, all rows", "mse"), ("train MSE", "train_mse"), ("test MSE", "test_mse")):
        table[title] = np.array([each[key] for each in scores.values()])
    table["time (ms)"] = np.array([1e3 * each["seconds"] for each in scores.values()])
    print("{nobs:,} rows: {train_rows:,} to train on and {test_rows:,} to test on.\n".format(**sizes))
    print(render_table(table, formats={"time (ms)": partial(significant, digits=3)}), end="\n\n")
    print("Coefficients, from all rows\n")
    print(render_table({"term": terms} | {name: outcome.coef for name, outcome in outcomes.items()}))
