"""`Folds`: all the rows, and the training and held-out parts of each fold."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate

import numpy as np

from truefit.core.moments import Moments
from truefit.core.threads import parallel_map
from truefit.engine.dataset import Dataset
from truefit.engine.measurement import Measurement
from truefit.errors import DataError
from truefit.formula.encoding import encode
from truefit.solvers.memory import fits_in_memory
from truefit.solvers.penalised.on_moments import OnMoments
from truefit.solvers.penalised.on_rows import OnRows
from truefit.solvers.penalised.system import Scorer, System
from truefit.solvers.penalised.wide import is_wide, read_rows
from truefit.solvers.selection.options import CrossValidation
from truefit.solvers.selection.splitters import Shuffled, dealer_for

Rows = tuple[np.ndarray, np.ndarray]  # training, held out
OfFold = Callable[[int, System, Scorer], np.ndarray]  # takes the fold's number first


@dataclass(frozen=True, eq=False)
class MomentFolds:
    measurement: Measurement
    pairs: Sequence[tuple[Moments, Moments]]  # training, held out

    @cached_property
    def system(self) -> System:
        return OnMoments(self.measurement)

    def map(self, function: OfFold) -> list[np.ndarray]:
        systems = ((OnMoments(self.measurement, training), held_out) for training, held_out in self.pairs)
        return [function(k, system, system.scorer(held_out)) for k, (system, held_out) in enumerate(systems)]


@dataclass(frozen=True, eq=False)
class RowFolds:
    system: OnRows
    pairs: Sequence[Rows]

    def map(self, function: OfFold) -> list[np.ndarray]:
        """Each fold holds a copy of its rows, so only two exist at a time."""

        def of_fold(k: int) -> np.ndarray:
            return function(k, *self.system.split(*self.pairs[k]))

        numbers = range(len(self.pairs))
        return [each for k in numbers[::2] for each in parallel_map(of_fold, numbers[k : k + 2])]


Folds = MomentFolds | RowFolds


def _check_parts(parts: int, cv: CrossValidation) -> None:
    if parts < 2 + cv.ordered:
        raise DataError(
            "There are too few usable rows to cross-validate. Give the degree or alpha as a number."
        )


def _complements(parts: Sequence[Moments]) -> list[tuple[Moments, Moments]]:
    """Each part, after the sum of the others. Subtracting it from the whole could cancel."""
    others = list(accumulate(parts[:0:-1], Moments.merge))[::-1]  # so far, the parts after each
    for k, before in enumerate(accumulate(parts[:-1], Moments.merge), 1):
        others[k : k + 1] = [before.merge(others[k]) if k < len(others) else before]
    return list(zip(others, parts, strict=True))


def moment_folds(data: Dataset, cv: CrossValidation) -> MomentFolds:
    dealer = dealer_for(data, cv)
    # Finding the rows in use costs little beside parsing. In memory, it waits until some prove not to be.
    skipping = replace(dealer, skips=True) if isinstance(dealer, Shuffled) else dealer
    measurement = data.measure(dealer if data.source.in_memory else skipping, dealer.extra)
    tally = measurement.moments.tally
    if skipping is not dealer and data.source.in_memory and tally.missing + tally.zero_weight:
        measurement = data.measure(skipping)
    parts = [part for part in measurement.folds if part.tally.used]
    _check_parts(len(parts), cv)
    if cv.ordered:
        return MomentFolds(measurement, list(zip(accumulate(parts, Moments.merge), parts[1:], strict=False)))
    return MomentFolds(measurement, _complements(parts))


def row_folds(data: Dataset, cv: CrossValidation) -> RowFolds:
    dealer, (system, masks) = dealer_for(data, cv), read_rows(data)
    if isinstance(dealer, Shuffled):
        labels = dealer.deal(0, system.count)
    else:
        labels = np.concatenate(data.scan(lambda *at: [dealer.labels(*at)], list.__add__, dealer.extra))[
            masks
        ]
    parts = np.unique(labels)
    _check_parts(len(parts), cv)
    is_training = np.less if cv.ordered else np.not_equal
    pairs = [
        (np.flatnonzero(is_training(labels, k)), np.flatnonzero(labels == k))
        for k in parts[int(cv.ordered) :]
    ]
    return RowFolds(system, pairs)


def given_folds(data: Dataset, pairs: Sequence[Rows]) -> Folds:
    """Folds from the positions of their training and held-out rows, as a scikit-learn splitter gives them.

    A fold in which either side has no usable row is left out.
    """
    folds: Folds
    recipe = data.spec.recipe
    if is_wide(data) or not fits_in_memory(2 * len(pairs), len(recipe.others) * recipe.degree):
        system, used = read_rows(data)
        places = np.cumsum(used) - 1
        usable = [(places[a[used[a]]], places[b[used[b]]]) for a, b in pairs]
        folds = RowFolds(system, [(a, b) for a, b in usable if len(a) and len(b)])
    else:
        measurement, measured = _measure_pairs(data, pairs)
        folds = MomentFolds(measurement, [(a, b) for a, b in measured if a.tally.used and b.tally.used])
    if not folds.pairs:
        raise DataError("No fold has usable rows both to fit and to score. Check the folds and the weights.")
    return folds


def _within(rows: np.ndarray, position: int, size: int) -> np.ndarray:
    return rows[(rows >= position) & (rows < position + size)] - position


def _is_partition(pairs: Sequence[Rows], size: int) -> bool:
    """Whether each row is held out once, and is trained on once in every other fold."""

    def covers(*parts: np.ndarray) -> bool:
        seen = np.zeros(size, bool)
        for part in parts:
            seen[part] = True
        return sum(map(len, parts)) == size and bool(seen.all())

    return len(pairs) > 1 and covers(*(b for _, b in pairs)) and all(covers(*pair) for pair in pairs)


def _measure_pairs(data: Dataset, pairs: Sequence[Rows]) -> tuple[Measurement, list[tuple[Moments, Moments]]]:
    if _is_partition(pairs, sum(batch.size for batch in data.batches())):
        whole = data.measure(lambda batch, at: [_within(b, at, batch.size) for _, b in pairs])
        return whole, _complements(whole.folds)
    whole = data.measure()

    def measure(rows: np.ndarray) -> Moments:
        return data.scan(
            lambda batch, at: (
                encode(batch, whole.design)
                .take(_within(rows, at, batch.size))
                .moments(whole.moments.tally.units)
            ),
            Moments.merge,
        )

    return whole, [(measure(a), measure(b)) for a, b in pairs]
