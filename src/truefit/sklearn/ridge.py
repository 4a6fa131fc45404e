"""`Ridge`."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from sklearn.utils._param_validation import StrOptions

from truefit.errors import OptionError
from truefit.sklearn.fitted import Fitted
from truefit.sklearn.incremental import Incremental
from truefit.sklearn.solving import Summed, ridge
from truefit.sklearn.validation import COUNT, NOT_NEGATIVE, Rows, check_alphas


class Ridge(Incremental):
    """Minimise Σ w (y - Xβ)² + α ‖β‖².

    The parameters and attributes are scikit-learn's, with `degree` for powers of each column. The optimum
    is found directly, whatever `solver`, `tol`, `max_iter` and `random_state` are.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Incremental._parameter_constraints,
        "alpha": [NOT_NEGATIVE, "array-like"],
        "copy_X": ["boolean"],
        "max_iter": [COUNT, None],
        "tol": [NOT_NEGATIVE],
        "solver": [StrOptions({"auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs"})],
        "positive": ["boolean"],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
        degree: int = 1,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.max_iter = max_iter
        self.tol = tol
        self.solver = solver
        self.positive = positive
        self.random_state = random_state
        self.degree = degree

    def _solve(self, rows: Rows, groups: Sequence[Summed]) -> list[Fitted]:
        alphas, targets = check_alphas(self.alpha, "alpha"), rows.targets.shape[1]
        if len(alphas) not in (1, targets):
            raise OptionError(
                f"Number of targets and number of penalties do not correspond: {len(alphas)} != {targets}. "
                "Give one alpha, or one for each target."
            )
        alphas = np.broadcast_to(alphas, targets)
        found = [
            ridge(group, alphas[own], self.positive) for group, own in zip(groups, rows.groups(), strict=True)
        ]
        self.solver_ = self.solver if self.solver != "auto" else "lbfgs" if self.positive else "cholesky"
        self.n_iter_ = np.ones(targets, np.int32)
        return [part for part, _ in found]
