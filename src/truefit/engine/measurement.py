"""`Measurement`: a design with the moments of some rows. Any two of one spec merge, whatever their levels."""

from dataclasses import dataclass, replace
from functools import cached_property

from truefit.core.moments import Moments
from truefit.core.problem import Problem
from truefit.errors import DataError
from truefit.formula.design import Design, design_of
from truefit.formula.levels import Levels, check_baseline, refuse_identifier


@dataclass(frozen=True, eq=False)
class Measurement:
    design: Design
    moments: Moments
    # The same rows without their precision weights, if center(), scale() or poly() need them.
    unweighted: Moments | None = None
    folds: tuple[Moments, ...] = ()  # parts of `moments`, for cross-validation

    @cached_property
    def problem(self) -> Problem:
        columns = self.design.in_basis(self.moments.tally.units, self.unweighted or self.moments)
        return Problem(columns, self.moments)

    def with_levels(self, levels: tuple[Levels, ...]) -> "Measurement":
        """The same rows with levels added, reordered, or dropped for having no rows."""
        old = self.design
        if all(new.values == own.values for new, own in zip(levels, old.levels, strict=True)):
            return self
        design = design_of(old.spec, levels)
        positions = [own.positions(new.values or [""]) for new, own in zip(levels, old.levels, strict=True)]
        sources = design.basis.sources_in(old.basis, positions)
        return Measurement(
            design,
            self.moments.rearranged(sources),
            self.unweighted and self.unweighted.rearranged(sources),
            tuple(fold.rearranged(sources) for fold in self.folds),
        )

    def merge(self, other: "Measurement") -> "Measurement":
        triples = zip(self.design.levels, other.design.levels, self.design.spec.factors, strict=True)
        levels = tuple(ours.join(theirs, factor) for ours, theirs, factor in triples)
        a, b = self.with_levels(levels), other.with_levels(levels)
        return Measurement(
            a.design,
            a.moments.merge(replace(b.moments, tally=b.moments.tally.after(a.moments.tally))),
            a.unweighted and b.unweighted and a.unweighted.merge(b.unweighted),
            tuple(map(Moments.merge, a.folds, b.folds)),
        )

    def settled(self) -> "Measurement":
        """After the last row: without unused levels, and refused if nothing can be fitted."""
        tally, design = self.moments.tally, self.design
        if tally.used == 0:
            raise DataError(no_rows_message(tally.missing, tally.zero_weight))
        if not design.levels:
            return self
        kept = []
        for index, (factor, levels) in enumerate(zip(design.spec.factors, design.levels, strict=True)):
            weights = self.moments.gram.diagonal().real[design.basis.index((), [(index, 0)]) :]
            used = tuple(level for level, weight in zip(levels.values, weights, strict=False) if weight > 0)
            kept.append(replace(levels, values=used))
            refuse_identifier(factor, len(used), tally.used)
            check_baseline(factor, kept[-1])
        return self.with_levels(tuple(kept))


def no_rows_message(missing: int, zero_weight: int) -> str:
    if missing == zero_weight == 0:
        return "The data have no rows, so there is nothing to fit."
    return (
        f"No row can be used: {missing:,} have a missing value and {zero_weight:,} have weight zero. "
        "Check the model's columns for one that is empty."
    )
