"""`ElasticNetCV` and `LassoCV`."""

import sys
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.model_selection import check_cv
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    _raise_for_params,
    _routing_enabled,
    process_routing,
)

from truefit.errors import OptionError
from truefit.sklearn import descending, solving
from truefit.sklearn.base import LinearModel
from truefit.sklearn.elastic_net import enet_path, lasso_path
from truefit.sklearn.fitted import Fitted
from truefit.sklearn.validation import COUNT, Rows, require_valid_values
from truefit.solvers.selection.folds import Folds, given_folds
from truefit.solvers.selection.scores import fold_scores


class _PathCV(LinearModel):
    """Scores a path of alphas on each fold, for each l1_ratio, and fits all the rows at the best."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **LinearModel._parameter_constraints,
        **descending.CONSTRAINTS,
        "eps": [Interval(Real, 0, None, closed="neither")],
        "alphas": [COUNT, "array-like"],
        "precompute": [StrOptions({"auto"}), "array-like", "boolean"],
        "max_iter": [COUNT],
        "cv": ["cv_object"],
        "verbose": ["verbose"],
        "n_jobs": [Integral, None],
    }
    _multi_output = False

    def __init__(
        self,
        *,
        eps: float = 1e-3,
        alphas: Any = 100,
        fit_intercept: bool = True,
        precompute: Any = "auto",
        max_iter: int = descending.MAX_ITER,
        tol: float = 1e-4,
        copy_X: bool = True,
        cv: Any = None,
        verbose: int = False,
        n_jobs: int | None = None,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        degree: int = 1,
    ) -> None:
        self.eps = eps
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.precompute = precompute
        self.max_iter = max_iter
        self.tol = tol
        self.copy_X = copy_X
        self.cv = cv
        self.verbose = verbose
        self.n_jobs = n_jobs
        self.positive = positive
        self.random_state = random_state
        self.selection = selection
        self.degree = degree

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Choose alpha and fit all the rows. With metadata routing, `params` go to the splitter `cv`."""
        _raise_for_params(params, self, "fit")
        return self._fit(X, y, sample_weight, partial(self._choose, params))

    def get_metadata_routing(self) -> MetadataRouter:
        to_split = MethodMapping().add(caller="fit", callee="split")
        router = MetadataRouter(owner=self).add_self_request(self)
        return router.add(splitter=check_cv(self.cv), method_mapping=to_split)

    def _folds(self, params: dict[str, Any], rows: Rows) -> Folds:
        splitter = check_cv(self.cv)
        if _routing_enabled():
            params = process_routing(self, "fit", sample_weight=rows.weights, **params).splitter.split
        pairs = [(rows.positions(a), rows.positions(b)) for a, b in splitter.split(rows.x, rows.y, **params)]
        folds = given_folds(self._datasets(rows)[0], pairs)
        if folds.system.count < len(rows.y):
            require_valid_values(self, rows)
        return folds

    def _choose(self, params: dict[str, Any], rows: Rows) -> list[Fitted]:
        ratios = np.ravel(getattr(self, "l1_ratio", 1.0)).tolist()
        if not ratios:
            raise OptionError("l1_ratio has no values to choose among.")
        penalties = [descending.penalty_of(ratio, self.positive) for ratio in ratios]
        folds, stopping = self._folds(params, rows), descending.stopping_of(self.tol, self.max_iter)
        system = folds.system
        grids = np.array([descending.alphas_for(system, each, self.alphas, self.eps) for each in penalties])
        # Scores are taken at the optimum, so that a low max_iter cannot sway the choice unnoticed.
        scores = np.array([fold_scores(folds, *each) for each in zip(penalties, grids, strict=True)])
        means = scores.mean(axis=2)
        ratio, place = np.unravel_index(means.argmin(), means.shape)
        self.alpha_ = float(grids[ratio, place])
        self.mse_path_ = np.squeeze(system.squares_to_user_units(scores))
        self.alphas_ = grids if isinstance(self.alphas, Integral) and len(grids) > 1 else grids[0]
        if hasattr(self, "l1_ratio"):
            self.l1_ratio_ = ratios[ratio]
        if self.verbose:
            print(
                f"Best of {means.size} candidates: {penalties[ratio].describe(self.alpha_)}", file=sys.stderr
            )
        part, steps = solving.penalised(system, penalties[ratio], [self.alpha_], stopping=stopping)
        descending.warn_if_stopped(steps)
        self.n_iter_, self.dual_gap_ = int(steps[0].iterations), descending.dual_gap(system, steps[0])
        return [solving.chosen_by(f"{scores.shape[2]}-fold cross-validation", part)]


class LassoCV(_PathCV):
    """`Lasso` with the alpha that has the least mean squared error over the folds of `cv`.

    The parameters and attributes are scikit-learn's, with `degree` for powers of each column.
    """

    path = staticmethod(lasso_path)


class ElasticNetCV(_PathCV):
    """`ElasticNet` with the alpha and l1_ratio that have the least mean squared error over the folds of `cv`.

    The parameters and attributes are scikit-learn's, with `degree` for powers of each column.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **_PathCV._parameter_constraints,
        "l1_ratio": [Interval(Real, 0, 1, closed="both"), "array-like"],
    }
    path = staticmethod(enet_path)

    def __init__(
        self,
        *,
        l1_ratio: Any = 0.5,
        eps: float = 1e-3,
        alphas: Any = 100,
        fit_intercept: bool = True,
        precompute: Any = "auto",
        max_iter: int = descending.MAX_ITER,
        tol: float = 1e-4,
        cv: Any = None,
        copy_X: bool = True,
        verbose: int = 0,
        n_jobs: int | None = None,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        degree: int = 1,
    ) -> None:
        super().__init__(
            eps=eps,
            alphas=alphas,
            fit_intercept=fit_intercept,
            precompute=precompute,
            max_iter=max_iter,
            tol=tol,
            copy_X=copy_X,
            cv=cv,
            verbose=verbose,
            n_jobs=n_jobs,
            positive=positive,
            random_state=random_state,
            selection=selection,
            degree=degree,
        )
        self.l1_ratio = l1_ratio
