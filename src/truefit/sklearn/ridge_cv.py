"""`RidgeCV`."""

from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import check_scoring, get_scorer, get_scorer_names
from sklearn.model_selection import GridSearchCV, check_cv
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    _raise_for_params,
    _routing_enabled,
    process_routing,
)

from truefit.engine.dataset import Dataset
from truefit.errors import OptionError
from truefit.sklearn.base import LinearModel
from truefit.sklearn.fitted import Fitted
from truefit.sklearn.ridge import Ridge
from truefit.sklearn.solving import chosen_by, ridge
from truefit.sklearn.validation import Rows, check_alphas, require_valid_values
from truefit.solvers import penalised
from truefit.solvers.penalised.leave_one_out import leave_one_out
from truefit.solvers.penalised.system import System
from truefit.solvers.penalised.wide import system_of
from truefit.solvers.selection.folds import given_folds
from truefit.solvers.selection.scores import fold_scores

_PENALTY = penalised.Ridge(standardize=False)


class _Given(RegressorMixin, BaseEstimator):
    """Lets a scorer judge predictions that are already made: they are passed as X."""

    def predict(self, X: np.ndarray) -> np.ndarray:
        return X


class RidgeCV(LinearModel):
    """`Ridge` with the best of `alphas`: by exact leave-one-out errors, or over the folds of `cv`.

    The parameters and attributes are scikit-learn's, with `degree` for powers of each column.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **LinearModel._parameter_constraints,
        "alphas": ["array-like", Interval(Real, 0, None, closed="neither")],
        "scoring": [StrOptions(set(get_scorer_names())), callable, None],
        "cv": ["cv_object"],
        "gcv_mode": [StrOptions({"auto", "svd", "eigen"}), None],
        "store_cv_results": ["boolean"],
        "alpha_per_target": ["boolean"],
    }

    def __init__(
        self,
        alphas: Any = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: Any = None,
        cv: Any = None,
        gcv_mode: str | None = None,
        store_cv_results: bool = False,
        alpha_per_target: bool = False,
        degree: int = 1,
    ) -> None:
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.scoring = scoring
        self.cv = cv
        self.gcv_mode = gcv_mode
        self.store_cv_results = store_cv_results
        self.alpha_per_target = alpha_per_target
        self.degree = degree

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Choose alpha and fit all the rows. With metadata routing, `params` go to the scorer and `cv`."""
        _raise_for_params(params, self, "fit")
        choose = self._by_leaving_one_out if self.cv is None else self._by_folds
        return self._fit(X, y, sample_weight, partial(choose, params))

    def get_metadata_routing(self) -> MetadataRouter:
        return (
            MetadataRouter(owner=self)
            .add_self_request(self)
            .add(scorer=self._scorer(), method_mapping=MethodMapping().add(caller="fit", callee="score"))
            .add(splitter=self.cv, method_mapping=MethodMapping().add(caller="fit", callee="split"))
        )

    def _scorer(self) -> Any:
        if _routing_enabled() and self.scoring is None:
            return get_scorer("r2").set_score_request(sample_weight=True)
        return check_scoring(self, self.scoring)

    def _by_leaving_one_out(self, params: dict[str, Any], rows: Rows) -> list[Fitted]:
        alphas, datasets = check_alphas(self.alphas, "alphas", allow_zero=False), self._datasets(rows)
        if rows.weights is not None:
            params = {**params, "sample_weight": rows.weights}
        if _routing_enabled():
            params = process_routing(self, "fit", **params).scorer.score
        systems = [system_of(data) for data in datasets]
        if systems[0].count < len(rows.y):
            require_valid_values(self, rows)
        each = [
            self._left_out(system, data, alphas, rows._replace(y=rows.targets[:, group]))
            for system, data, group in zip(systems, datasets, rows.groups(), strict=True)
        ]
        results = each[0] if len(each) == 1 else np.concatenate(each, axis=1)
        apart = self.alpha_per_target and results.shape[1] > 1
        if self.scoring is None:
            # Squares are compared in units of y, in which they can neither overflow nor vanish.
            unit = np.ldexp(1.0, max(system.exponents()[1] for system in systems))
            results /= unit
            scores = -np.square(results, out=results).mean(axis=2 if apart else (1, 2))
        else:
            scores = _scores(partial(self._scorer(), _Given(), **params), results, rows, apart)
        best = np.nan_to_num(scores, nan=-np.inf).argmax(axis=0)
        if self.scoring is None:
            with np.errstate(over="ignore"):
                scores, results = (
                    scores * unit * unit,
                    results * unit * unit if self.store_cv_results else results,
                )
        self.alpha_ = alphas[best] if apart else float(alphas[best])
        self.best_score_ = scores[best, np.arange(len(best))] if apart else float(scores[best])
        if self.store_cv_results:
            self.cv_results_ = results.T.reshape(*rows.y.shape, -1).astype(rows.dtype)
        return self._refit(systems, rows)

    def _left_out(self, system: System, data: Dataset, alphas: np.ndarray, rows: Rows) -> np.ndarray:
        """[alpha, target, row]: the weighted errors, or the predictions if there is a `scoring`."""
        with np.errstate(invalid="ignore"):  # a single row leaves nothing to predict it from
            errors, weights = leave_one_out(system, data, _PENALTY, alphas), rows.weights
        if weights is not None and (unused := weights == 0).any():
            every = np.zeros((*errors.shape[:2], len(weights)))
            every[..., ~unused], errors = errors, every
        if self.scoring is None:
            return errors
        if weights is None:
            return rows.y.T - errors
        predictions = rows.y.T - errors / np.sqrt(np.where(unused, 1, weights))
        for own, alpha in zip(predictions, alphas if unused.any() else (), strict=False):
            own[:, unused] = ridge(system, np.full(len(own), alpha))[0].predict(rows.x[unused])
        return predictions

    def _by_folds(self, params: dict[str, Any], rows: Rows) -> list[Fitted]:
        for option in ("store_cv_results", "alpha_per_target"):
            if getattr(self, option):
                raise OptionError(f"cv!=None and {option}=True are incompatible. Leave one of them out.")
        alphas, datasets, cv = check_alphas(self.alphas, "alphas"), self._datasets(rows), self.cv
        found = None
        if self.scoring is None and not params and len(datasets) == 1 and alphas.all():
            cv = list(check_cv(cv).split(rows.x, rows.y))
            found = _r2_of_folds(datasets[0], rows, cv, alphas)
        if found is not None:
            system, scores = found
            self.alpha_, self.best_score_ = float(alphas[scores.argmax()]), float(scores.max())
            return self._refit([system], rows)
        require_valid_values(self, rows)
        model = Ridge(fit_intercept=self.fit_intercept, degree=self.degree)
        if _routing_enabled():
            model.set_fit_request(sample_weight=True)
        if rows.weights is not None:
            params = {**params, "sample_weight": rows.weights}
        search = GridSearchCV(model, {"alpha": alphas}, cv=cv, scoring=self._scorer(), refit=False)
        search.fit(rows.x, rows.y, **params)
        self.alpha_, self.best_score_ = float(search.best_params_["alpha"]), float(search.best_score_)
        return self._refit([system_of(data) for data in datasets], rows)

    def _refit(self, systems: list[System], rows: Rows) -> list[Fitted]:
        alphas = np.broadcast_to(self.alpha_, rows.targets.shape[1])
        method = "leave-one-out cross-validation" if self.cv is None else "cross-validation"
        return [
            chosen_by(method, ridge(system, alphas[group])[0])
            for system, group in zip(systems, rows.groups(), strict=True)
        ]


def _scores(score: Callable[..., float], predictions: np.ndarray, rows: Rows, apart: bool) -> np.ndarray:
    """score(predictions, y) for each alpha, and if `apart` for each target."""
    if apart:
        return np.array([list(map(score, each, rows.targets.T)) for each in predictions])
    return np.array([score(each.T.reshape(rows.y.shape), rows.y) for each in predictions])


def _r2_of_folds(
    data: Dataset, rows: Rows, pairs: list[Any], alphas: np.ndarray
) -> tuple[System, np.ndarray] | None:
    """The system of all the rows, and the mean held-out R² of each alpha, with no refitting.

    None if some fold has no R² by the usual formula, for scikit-learn's conventions to settle.
    """
    pairs = [(rows.positions(training), rows.positions(test)) for training, test in pairs]
    weights = np.ones(len(rows.y)) if rows.weights is None else rows.weights
    if not all(weights[side].sum() > 0 for pair in pairs for side in pair):
        return None
    folds, shares = given_folds(data, pairs), []
    for target, y in enumerate(rows.targets.T):
        scaled = np.ldexp(y.astype(np.float64), -folds.system.exponents(target)[1])  # as the scores are
        held_out = [(scaled[test] - scaled[test[0]], weights[test]) for _, test in pairs]
        with np.errstate(invalid="ignore"):
            variances = np.array([np.cov(values, aweights=w, ddof=0) for values, w in held_out])
        if not (variances > 0).all():
            return None
        shares.append(fold_scores(folds, _PENALTY, alphas, target) / variances)
    return folds.system, 1 - np.mean(shares, axis=(0, 2))
