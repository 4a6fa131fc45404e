"""`CrossValidation`: how a choice is to be made."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from truefit.errors import OptionError, check_choice, check_whole
from truefit.formula.parts import check_degree

_MOST_FOLDS = 10_000  # each holds a matrix of cross-products


@dataclass(frozen=True)
class CrossValidation:
    """k-fold cross-validation, with the rows shuffled by `seed`."""

    folds: int = 5
    _: KW_ONLY
    seed: int = 0
    groups: str | Sequence[Any] | None = None  # a column, or a label for each row; a group stays in one fold
    ordered: bool = False  # the rows are in time order: fit to the past, and score on what comes next
    rule: str = "min"  # or "1se": the simplest model within one standard error of the least error
    max_degree: int = 8  # for degree="auto"

    def __post_init__(self) -> None:
        for option, least in (("folds", 2), ("seed", 0), ("max_degree", 1)):
            check_whole(option, getattr(self, option), least)
            object.__setattr__(self, option, int(getattr(self, option)))
        if self.folds > _MOST_FOLDS:
            raise OptionError(f"folds must be at most {_MOST_FOLDS:,}, not {self.folds:,}. 5 or 10 is usual.")
        check_degree(self.max_degree)
        check_choice("rule", self.rule, ("min", "1se"))
        if not isinstance(self.ordered, bool):
            raise OptionError(f"ordered must be True or False, not {self.ordered!r}. Sort the rows by time.")
        if self.ordered and self.groups is not None:
            raise OptionError("Folds can be grouped or ordered, but not both. Leave out groups or ordered.")
        if not isinstance(self.groups, str | None):
            if (labels := np.asarray(self.groups)).ndim != 1:
                raise OptionError("groups must be the name of a column, or hold one label for each row.")
            object.__setattr__(self, "groups", tuple(map(str, labels.tolist())))

    def describe(self, folds: int) -> str:
        if self.ordered:
            return f"{folds}-fold cross-validation in time order"
        if self.groups is not None:
            by = self.groups if isinstance(self.groups, str) else "the labels given"
            return f"{folds}-fold cross-validation grouped by {by}"
        return f"{folds}-fold cross-validation (seed {self.seed})"
