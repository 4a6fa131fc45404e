"""The folds of every degree, from one pass at the highest."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from truefit.engine.dataset import Dataset
from truefit.engine.measurement import Measurement
from truefit.errors import LimitError
from truefit.formula.design import Design, design_of
from truefit.formula.spec import build_spec
from truefit.solvers.selection.folds import MomentFolds, moment_folds
from truefit.solvers.selection.options import CrossValidation

_MOST_TERMS = 1_000


def folds_at_highest_degree(data: Dataset, cv: CrossValidation) -> MomentFolds:
    """At `cv.max_degree`, or at the highest degree below it whose model is of a workable size."""
    raised = [data]
    with suppress(LimitError):
        for degree in range(2, cv.max_degree + 1):
            higher = data.respecified(degree=degree)
            if not len(raised[-1].spec.terms) < len(higher.spec.terms) <= _MOST_TERMS:
                break
            raised.append(higher)
    # How many levels multiply the powers is known only once the rows are read.
    while len(raised) > 1 and data.source.rereadable:
        with suppress(LimitError):
            return moment_folds(raised[-1], cv)
        raised.pop()
    return moment_folds(raised[-1], cv)


def _sources(low: Design, high: Design) -> np.ndarray:
    """Where each basis column of a lower degree stands in the basis of a higher one."""
    assert low.spec.variables == high.spec.variables
    sources = np.arange(low.basis.size)
    for monomial, column in low.basis.tile_column.items():
        sources[column] = high.basis.tile_column[monomial]
    for slot, start in sorted(low.basis.offsets.items(), key=lambda item: item[1]):
        sources[start:] = high.basis.offsets[slot] + np.arange(len(sources) - start)
    return sources


def _lowered(folds: MomentFolds, degree: int) -> MomentFolds:
    high = folds.measurement
    if degree == high.design.spec.recipe.degree:
        return folds
    design = design_of(build_spec(high.design.spec.recipe._replace(degree=degree)), high.design.levels)
    sources = _sources(design, high.design)
    unweighted = high.unweighted and high.unweighted.rearranged(sources)
    pairs = [(a.rearranged(sources), b.rearranged(sources)) for a, b in folds.pairs]
    return MomentFolds(Measurement(design, high.moments.rearranged(sources), unweighted), pairs)


def each_degree(folds: MomentFolds, penalised: bool) -> Iterator[MomentFolds]:
    """Degree 1, and each next one while it adds something that the rows can determine."""
    rank, rows = -1, min(training.tally.used for training, _ in folds.pairs)
    for degree in range(1, folds.measurement.design.spec.recipe.degree + 1):
        lowered = _lowered(folds, degree)
        before, rank = rank, lowered.measurement.problem.factorisation.rank
        if degree > 1 and (rank == before or (rank > rows and not penalised)):
            return
        yield lowered
