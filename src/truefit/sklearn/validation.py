"""scikit-learn's checks of parameters and data, skipped where they are sure to pass.

NaN and infinity are not looked for here. The pass over the rows meets them anyway, and only then is
scikit-learn asked for its error.
"""

from functools import lru_cache
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import assert_all_finite
from sklearn.utils._param_validation import Interval, validate_parameter_constraints
from sklearn.utils.validation import _check_sample_weight, check_scalar, column_or_1d, validate_data

from truefit.engine.binding import beside_name, bind_matrix
from truefit.engine.dataset import Dataset
from truefit.errors import OptionError
from truefit.sources.arrays import MatrixSource, default_names, is_sparse

COUNT = Interval(Integral, 1, None, closed="left")
NOT_NEGATIVE = Interval(Real, 0, None, closed="left")

_PLAIN_VALUES = frozenset({bool, int, float, str, type(None)})
_CHECKS = {"accept_sparse": "csr", "dtype": (np.float64, np.float32, np.float16), "ensure_all_finite": False}
# A pass also sums the products of targets with each other, so many targets are taken in groups.
_GROUP_TARGETS = 64


def check_parameters(estimator: Any) -> None:
    values = [getattr(estimator, name) for name in estimator._parameter_constraints]
    check = _check_values if _PLAIN_VALUES.issuperset(map(type, values)) else _check_values.__wrapped__
    check(estimator.__class__, *values)


@lru_cache(maxsize=256, typed=True)
def _check_values(kind: Any, *values: Any) -> None:
    constraints = kind._parameter_constraints
    validate_parameter_constraints(constraints, dict(zip(constraints, values, strict=True)), kind.__name__)


def check_alphas(alphas: Any, name: str, allow_zero: bool = True) -> np.ndarray:
    """One alpha or several, as a new 1-D array."""
    if type(alphas) is float and 0 < alphas < np.inf:
        return np.array([alphas])
    given = np.asarray(alphas, object).ravel()
    bounds = "left" if allow_zero else "neither"
    for at, alpha in enumerate(given):
        label = f"{name}[{at}]" if len(given) > 1 else name
        check_scalar(alpha, label, Real, min_val=0.0, include_boundaries=bounds)
    found = given.astype(np.float64)
    if not (len(found) and np.isfinite(found).all()):
        raise OptionError(f"{name} must be one or more finite numbers, not {alphas!r}.")
    return found


def _is_plain(values: Any) -> bool:
    return type(values) is np.ndarray and values.dtype.kind in "fiub" and values.size > 0


def _suits(estimator: Any, x: Any, reset: bool) -> bool:
    if not (_is_plain(x) and x.ndim == 2) or hasattr(estimator, "feature_names_in_"):
        return False
    return reset or x.shape[1] == getattr(estimator, "n_features_in_", None)


def check_predictors(estimator: Any, x: Any) -> Any:
    """New rows as an array or a CSR matrix, with the columns of the fit."""
    return x if _suits(estimator, x, False) else validate_data(estimator, x, reset=False, **_CHECKS)


def require_finite(estimator: Any, x: Any) -> None:
    assert_all_finite(x, input_name="X", estimator_name=type(estimator).__name__)


class Rows(NamedTuple):
    """Training data of the right types and shapes."""

    x: Any  # an array or a CSR matrix
    y: np.ndarray  # [row] or [row, target], as it was given
    weights: np.ndarray | None
    names: tuple[str, ...]

    @property
    def targets(self) -> np.ndarray:
        """y as [row, target]."""
        return self.y.reshape(len(self.y), -1)

    @property
    def dtype(self) -> type[np.floating]:
        """That of the results. Everything is computed in float64."""
        return np.float32 if self.x.dtype == self.y.dtype == np.float32 else np.float64

    def positions(self, chosen: Any) -> np.ndarray:
        """The rows that one side of a fold picks, be it a list, a mask or has negative indices."""
        chosen = np.asarray(chosen)
        if chosen.dtype.kind == "i" and len(chosen) and chosen.min() >= 0 and chosen.max() < len(self.y):
            return chosen
        return np.arange(len(self.y))[chosen if len(chosen) else slice(0)]

    def groups(self) -> list[slice]:
        """The targets of each of `datasets`."""
        step = max(_GROUP_TARGETS, len(self.names))
        return [slice(start, start + step) for start in range(0, self.targets.shape[1], step)]

    def datasets(self, degree: int, intercept: bool, keep_sparse: bool = True) -> list[Dataset]:
        found, weights = [], None if self.weights is None else self._unused("sample_weight")
        for group in self.groups():
            extras = {self._unused("y"): self.y} if self.y.ndim == 1 else self._named_targets(group)
            responses = tuple(extras)
            if weights is not None and self.weights is not None:
                extras[weights] = self.weights
            source = MatrixSource(self.x, self.names, extras, keep_sparse and degree == 1)
            spec = bind_matrix(source, self.names, responses, degree, False, weights, intercept)
            found.append(Dataset(source, spec))
        return found

    def _named_targets(self, group: slice) -> dict[str, np.ndarray]:
        count = self.y.shape[1]
        return {self._unused(f"y{at}" if count > 1 else "y"): self.y[:, at] for at in range(count)[group]}

    def _unused(self, name: str) -> str:
        return self._unused(beside_name(name)) if name in self.names else name


def check_rows(estimator: Any, x: Any, y: Any, weights: Any, reset: bool, multi_output: bool) -> Rows:
    """With `reset`, the estimator learns its features; without, they must be those that it knows."""
    if _suits(estimator, x, reset) and _is_plain(y) and 1 <= y.ndim <= 1 + multi_output and len(y) == len(x):
        estimator.n_features_in_ = x.shape[1]
    else:
        x, y = validate_data(estimator, x, y, reset=reset, multi_output=True, y_numeric=True, **_CHECKS)
        y = y.toarray() if is_sparse(y) else y if _is_plain(y) else y.astype(np.float64)
        y = y if multi_output else column_or_1d(y, warn=True)
    if weights is not None and not (_is_plain(weights) and weights.shape == y.shape[:1]):
        weights = _check_weights(weights, x)
    names = tuple(getattr(estimator, "feature_names_in_", ()))
    return Rows(
        x, y, weights, names if names and len(set(names)) == len(names) else default_names(x.shape[1])
    )


def _check_weights(weights: Any, x: Any) -> np.ndarray:
    return _check_sample_weight(weights, x, dtype=np.float64, ensure_non_negative=True)


def require_valid_values(estimator: Any, rows: Rows) -> None:
    """Raise scikit-learn's error for NaN, infinity, or weights that are negative or all zero."""
    try:
        require_finite(estimator, rows.x)
        assert_all_finite(rows.y, input_name="y")
        _check_weights(rows.weights, rows.x)
    except ValueError as error:
        raise error from None
