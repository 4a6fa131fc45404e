"""`SGDRegressor`. docs/descent.md lists how it differs from scikit-learn's."""

import warnings
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from truefit.errors import OptionError
from truefit.sklearn.base import LinearModel
from truefit.sklearn.fitted import Fitted
from truefit.sklearn.sgd_epochs import Training
from truefit.sklearn.validation import Rows, check_parameters, check_rows, require_valid_values
from truefit.solvers.descent import SGD, descend
from truefit.solvers.descent.online import LOSSES
from truefit.sources.arrays import is_sparse

# Past these widths, the cross-products cost more than the epochs that they save.
_DENSE_COLUMNS, _SPARSE_COLUMNS = 500, 200


def _dense(coef: Any) -> np.ndarray:
    return np.ravel(coef.toarray() if is_sparse(coef) else coef)


class SGDRegressor(LinearModel):
    """Minimise (1/n) Σ w L(y, xβ + b) + alpha R(β) by stochastic gradient descent.

    The arguments are scikit-learn's. While `learning_rate`, `eta0` and `power_t` are all at their defaults,
    the steps are chosen to suit the data, whatever their units. Change one, and they are scikit-learn's.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **LinearModel._parameter_constraints,
        "loss": [StrOptions(set(LOSSES))],
        "penalty": [StrOptions({"l2", "l1", "elasticnet"}), None],
        "alpha": [Interval(Real, 0, None, closed="left")],
        "l1_ratio": [Interval(Real, 0, 1, closed="both"), None],
        "max_iter": [Interval(Integral, 1, None, closed="left")],
        "tol": [Interval(Real, 0, None, closed="left"), None],
        "shuffle": ["boolean"],
        "verbose": ["verbose"],
        "epsilon": [Interval(Real, 0, None, closed="left")],
        "random_state": ["random_state"],
        "learning_rate": [StrOptions({"constant", "optimal", "invscaling", "adaptive", "pa1", "pa2"})],
        "eta0": [Interval(Real, 0, None, closed="neither")],
        "power_t": [Interval(Real, None, None, closed="neither")],
        "early_stopping": ["boolean"],
        "validation_fraction": [Interval(Real, 0, 1, closed="neither")],
        "n_iter_no_change": [Interval(Integral, 1, None, closed="left")],
        "warm_start": ["boolean"],
        "average": [Interval(Integral, 0, None, closed="left"), "boolean"],
    }
    _multi_output: ClassVar[bool] = False
    _training: Training | None = None  # what partial_fit goes on from

    def __init__(
        self,
        loss: str = "squared_error",
        *,
        penalty: str | None = "l2",
        alpha: float = 0.0001,
        l1_ratio: float | None = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 1e-3,
        shuffle: bool = True,
        verbose: int = 0,
        epsilon: float = 0.1,
        random_state: Any = None,
        learning_rate: str = "invscaling",
        eta0: float = 0.01,
        power_t: float = 0.25,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        warm_start: bool = False,
        average: bool | int = False,
        degree: int = 1,
    ) -> None:
        self.loss, self.penalty, self.alpha, self.l1_ratio = loss, penalty, alpha, l1_ratio
        self.fit_intercept, self.max_iter, self.tol, self.shuffle = fit_intercept, max_iter, tol, shuffle
        self.verbose, self.epsilon, self.random_state = verbose, epsilon, random_state
        self.learning_rate, self.eta0, self.power_t = learning_rate, eta0, power_t
        self.early_stopping, self.validation_fraction = early_stopping, validation_fraction
        self.n_iter_no_change, self.warm_start, self.average = n_iter_no_change, warm_start, average
        self.degree = degree

    def fit(
        self, X: Any, y: Any, coef_init: Any = None, intercept_init: Any = None, sample_weight: Any = None
    ) -> Self:
        """Up to `max_iter` epochs, from the given coefficients, or with `warm_start` from the last fit."""
        self._check_settings()
        rows = check_rows(self, X, y, sample_weight, True, False)
        if self.warm_start and hasattr(self, "coef_"):
            coef_init = self.coef_ if coef_init is None else coef_init
            intercept_init = self.intercept_ if intercept_init is None else intercept_init
        start = self._start(rows, coef_init, intercept_init)
        if self._suits_moments(rows):
            self._fit(X, y, sample_weight, lambda rows: [self._descend(rows, start)])
            details, self._training = self._parts[0].solution.details, None
            self.n_iter_, converged = details["iterations"], details["converged"]
            self.t_ = 1.0 + self.n_iter_ * len(rows.y)
            for epoch, cost in enumerate(details["history"][1:] if self.verbose else (), 1):
                print(f"-- Epoch {epoch}\nObjective: {cost:.6g}")
        else:
            require_valid_values(self, rows)
            training = Training()
            self.n_iter_, converged = training.fit(self, rows, start)
            self._publish(training, rows)
        if self.tol is not None and not converged:
            warnings.warn(
                "Maximum number of iteration reached before convergence. Consider increasing max_iter.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """One epoch over these rows, from the current coefficients."""
        self._check_settings()
        if self.early_stopping:
            raise OptionError("early_stopping should be False with partial_fit.")
        fitted = hasattr(self, "coef_")
        rows = check_rows(self, X, y, sample_weight, not fitted, False)
        require_valid_values(self, rows)
        training = self._training.copy() if self._training else Training(getattr(self, "t_", 1.0))
        training.partial_fit(self, rows, self._start(rows, self.coef_, self.intercept_) if fitted else None)
        self.n_iter_ = 1
        return self._publish(training, rows)

    def summary(self, format: str = "text", **options: Any) -> Any:
        """The fit in words and tables, if it measured the cross-products: see docs/descent.md."""
        check_is_fitted(self)
        if self._training is not None:
            raise OptionError(
                "This run saw the rows only one at a time, so there is nothing to summarise. summary() needs "
                "fit, with the squared error, an l2 penalty or none, and the default steps and stopping."
            )
        return super().summary(format, **options)

    def sparsify(self) -> Self:
        """Store `coef_` as a sparse matrix."""
        from scipy.sparse import csr_array

        check_is_fitted(self)
        self.coef_ = csr_array(self.coef_.reshape(1, -1))
        return self

    def densify(self) -> Self:
        """Store `coef_` as an array again."""
        check_is_fitted(self)
        self.coef_ = _dense(self.coef_)
        return self

    @property
    def _chooses_steps(self) -> bool:
        return (self.learning_rate, self.eta0, self.power_t) == ("invscaling", 0.01, 0.25)

    @property
    def _strengths(self) -> tuple[float, float]:
        """Of ‖β‖₁ and of ‖β‖²/2."""
        if self.penalty is None:
            return 0.0, 0.0
        share = {"l1": 1.0, "l2": 0.0}.get(self.penalty, self.l1_ratio or 0.0)
        return float(self.alpha * share), float(self.alpha * (1 - share))

    def _seed(self) -> int:
        state = 0 if self.random_state is None else self.random_state
        return int(state if isinstance(state, Integral) else check_random_state(state).randint(2**31 - 1))

    def _check_settings(self) -> None:
        check_parameters(self)
        if self.learning_rate == "optimal" and self.alpha == 0:
            raise OptionError(
                "alpha must be > 0 since learning_rate is 'optimal', which is computed from it."
            )
        if self.learning_rate in ("pa1", "pa2") and self.loss != "epsilon_insensitive":
            raise OptionError(
                f"Learning rate '{self.learning_rate}' only works with loss 'epsilon_insensitive'."
            )
        if self.power_t < 0:
            message = (
                "Negative values for `power_t` are deprecated, as in scikit-learn: the steps would grow."
            )
            warnings.warn(message, FutureWarning, stacklevel=3)
        if self.penalty == "elasticnet" and self.l1_ratio is None:
            raise OptionError("l1_ratio must be set when penalty is 'elasticnet'.")

    def _start(self, rows: Rows, coef: Any, intercept: Any) -> np.ndarray | None:
        """The slopes, then the intercept. None if neither is given."""
        if coef is None and intercept is None:
            return None
        size = len(rows.names) * self.degree
        slopes = np.zeros(size) if coef is None else _dense(coef)
        for name, values, wanted in (("coef_init", slopes, size), ("intercept_init", intercept, 1)):
            if values is not None and (np.size(values) != wanted or not np.isfinite(values).all()):
                raise OptionError(
                    f"Provided {name} does not match dataset: it needs {wanted} finite value(s)."
                )
        return np.append(slopes, 0.0 if intercept is None else intercept).astype(np.float64)

    def _suits_moments(self, rows: Rows) -> bool:
        """Whether the objective is quadratic, and the user left the way there to us."""
        narrow = len(rows.names) * self.degree <= (_SPARSE_COLUMNS if is_sparse(rows.x) else _DENSE_COLUMNS)
        quadratic = self.loss == "squared_error" and not self._strengths[0]
        steered = self.average or self.early_stopping or self.n_iter_no_change != 5
        return narrow and quadratic and self._chooses_steps and not steered

    def _descend(self, rows: Rows, start: np.ndarray | None) -> Fitted:
        """2n times the objective is Σ w r² + n alpha ‖β‖², a ridge regression."""
        [data], intercept = self._datasets(rows), int(self.fit_intercept)
        measurement = data.measure()
        strength = len(rows.y) * self._strengths[1] * measurement.moments.tally.weight_unit
        ridge = np.ldexp(strength, -2 * measurement.problem.columns.exponents[intercept:-1].clip(-450, 450))
        given = None if start is None else np.roll(start, 1)[1 - intercept :].tolist()
        rule = SGD(
            None, self.max_iter, given, seed=self._seed(), tolerance=self.tol or None, shuffle=self.shuffle
        )
        return Fitted(measurement, descend(rule, measurement, data, ridge))

    def _has_own_coef(self) -> bool:
        return bool(self._parts) and np.array_equal(_dense(self.coef_), self._published[0])

    def _shaped(self, coef: np.ndarray, intercept: np.ndarray | None, rows: Rows) -> tuple[Any, Any]:
        return coef[0], np.zeros(1, coef.dtype) if intercept is None else intercept

    def _publish(self, training: Training, rows: Rows) -> Self:
        found = training.result(self.average).astype(rows.dtype)
        self.coef_, self.intercept_, self.t_ = found[:-1], found[-1:], training.iterate.t
        self._training, self._parts = training, ()
        return self
