"""`ElasticNet` and `Lasso`, and their path over many alphas."""

from collections.abc import Sequence
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import metadata_routing
from sklearn.utils._param_validation import Interval

from truefit.errors import OptionError, check_choice, check_whole
from truefit.sklearn import descending, solving
from truefit.sklearn.fitted import Fitted
from truefit.sklearn.incremental import Incremental
from truefit.sklearn.validation import (
    COUNT,
    NOT_NEGATIVE,
    Rows,
    check_parameters,
    check_rows,
    require_valid_values,
)
from truefit.solvers.penalised.path import path
from truefit.solvers.penalised.wide import system_of

_ESTIMATOR_OPTIONS = ("tol", "max_iter", "copy_X", "random_state", "selection")
_METHOD_OPTIONS = ("precompute", "Xy", "verbose", "check_input", "do_screening")


def enet_path(
    X: Any,
    y: Any,
    *,
    l1_ratio: float = 0.5,
    eps: float = 1e-3,
    alphas: Any = 100,
    coef_init: Any = None,
    return_n_iter: bool = False,
    positive: bool = False,
    sample_weight: Any = None,
    **options: Any,
) -> tuple[Any, ...]:
    """(alphas, coefficients [feature, alpha], dual gaps), with no intercept, as scikit-learn's `enet_path`.

    `options` are `tol` and `max_iter`, and those that only choose how scikit-learn computes the optimum.
    """
    if (count := options.pop("n_alphas", 100)) != 100 or alphas is None:
        alphas = count if np.ndim(alphas) == 0 else alphas
    if np.ndim(alphas) == 0:
        check_whole("alphas", alphas)
    if not 0 < eps < np.inf:
        raise OptionError(f"eps must be a positive number, not {eps!r}.")
    for name in options:
        check_choice("option", name, (*_ESTIMATOR_OPTIONS, *_METHOD_OPTIONS))
    settings = {name: value for name, value in options.items() if name in _ESTIMATOR_OPTIONS}
    model = ElasticNet(l1_ratio=l1_ratio, positive=positive, **settings)
    check_parameters(model)
    rows = check_rows(model, X, y, sample_weight, True, True)
    if rows.y.ndim > 1:
        raise OptionError("path takes one target: truefit has no multi-task penalty. Pass a 1-D y.")
    if coef_init is not None and np.shape(coef_init) != (len(rows.names),):
        raise OptionError(f"coef_init must have one value for each of the {len(rows.names)} features.")
    require_valid_values(model, rows)
    system, penalty = system_of(rows.datasets(1, False)[0]), descending.penalty_of(l1_ratio, positive)
    alphas = descending.alphas_for(system, penalty, alphas, eps)
    steps = list(
        path(system, penalty, alphas, 0, coef_init, descending.stopping_of(model.tol, model.max_iter))
    )
    descending.warn_if_stopped(steps)
    coef = np.array([system.to_user_units(step.slopes) for step in steps], rows.dtype).T
    found = alphas, coef, np.array([descending.dual_gap(system, step) for step in steps])
    return (*found, [step.iterations for step in steps]) if return_n_iter else found


def lasso_path(X: Any, y: Any, **options: Any) -> tuple[Any, ...]:
    """`enet_path` with l1_ratio = 1."""
    return enet_path(X, y, l1_ratio=1.0, **options)


class ElasticNet(Incremental):
    """Minimise Σ w (y - Xβ)² / 2Σw + α ρ ‖β‖₁ + α (1 - ρ) ‖β‖² / 2, where ρ is `l1_ratio`.

    The parameters and attributes are scikit-learn's, with `degree` for powers of each column. The optimum
    itself is found, whatever `tol` is, unless `max_iter` is set below its default.
    """

    __metadata_request__fit: ClassVar[dict[str, Any]] = {"check_input": metadata_routing.UNUSED}
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Incremental._parameter_constraints,
        **descending.CONSTRAINTS,
        "alpha": [NOT_NEGATIVE],
        "l1_ratio": [Interval(Real, 0, 1, closed="both")],
        "precompute": ["boolean", "array-like"],
        "max_iter": [COUNT, None],
        "warm_start": ["boolean"],
    }
    path = staticmethod(enet_path)

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        precompute: Any = False,
        max_iter: int | None = descending.MAX_ITER,
        copy_X: bool = True,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        degree: int = 1,
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.precompute = precompute
        self.max_iter = max_iter
        self.copy_X = copy_X
        self.tol = tol
        self.warm_start = warm_start
        self.positive = positive
        self.random_state = random_state
        self.selection = selection
        self.degree = degree

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Fit to these rows alone. The input is always checked, as that costs next to nothing."""
        return super().fit(X, y, sample_weight)

    @property
    def sparse_coef_(self) -> Any:
        """`coef_` as a sparse matrix with a row for each target."""
        from scipy.sparse import csr_array, csr_matrix
        from sklearn import get_config

        kind = csr_array if get_config().get("sparse_interface") == "sparray" else csr_matrix
        return kind(np.atleast_2d(self.coef_))

    def _start(self, rows: Rows) -> np.ndarray | None:
        if not (self.warm_start and hasattr(self, "coef_")):
            return None
        start, shape = np.atleast_2d(self.coef_), (rows.targets.shape[1], len(rows.names) * self.degree)
        if start.shape != shape:
            raise OptionError(
                f"warm_start needs coef_ of the shape {shape} for these data, not {start.shape}. "
                "Set warm_start=False."
            )
        return start

    def _solve(self, rows: Rows, groups: Sequence[solving.Summed]) -> list[Fitted]:
        penalty, start = descending.penalty_of(self.l1_ratio, self.positive), self._start(rows)
        stopping, parts, steps, gaps = descending.stopping_of(self.tol, self.max_iter), [], [], []
        for system, own in zip(map(solving.as_system, groups), rows.groups(), strict=True):
            alphas = [self.alpha] * len(system.totals)
            part, found = solving.penalised(
                system, penalty, alphas, None if start is None else start[own], stopping
            )
            parts.append(part)
            steps += found
            gaps += [descending.dual_gap(system, step, target) for target, step in enumerate(found)]
        descending.warn_if_stopped(steps)
        counts = [int(step.iterations) for step in steps]
        self.n_iter_ = counts[0] if len(steps) == 1 else counts
        self.dual_gap_ = np.array(gaps, rows.dtype)[0 if len(steps) == 1 else slice(None)]
        return parts


class Lasso(ElasticNet):
    """Minimise Σ w (y - Xβ)² / 2Σw + α ‖β‖₁. It is `ElasticNet` with l1_ratio = 1."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        name: rule for name, rule in ElasticNet._parameter_constraints.items() if name != "l1_ratio"
    }

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        precompute: Any = False,
        copy_X: bool = True,
        max_iter: int | None = descending.MAX_ITER,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        degree: int = 1,
    ) -> None:
        super().__init__(
            alpha,
            l1_ratio=1.0,
            fit_intercept=fit_intercept,
            precompute=precompute,
            max_iter=max_iter,
            copy_X=copy_X,
            tol=tol,
            warm_start=warm_start,
            positive=positive,
            random_state=random_state,
            selection=selection,
            degree=degree,
        )
