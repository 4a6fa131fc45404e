"""`Dataset`: a source bound to a spec, and the passes that turn it into a `Measurement`."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce

import numpy as np

from truefit.core.moments import Moments
from truefit.core.precision import measure_accurately
from truefit.core.units import in_range, units_from_ranges
from truefit.engine.measurement import Measurement, no_rows_message
from truefit.engine.scan import Merge, RemoteSource, State, Step, fold, scan
from truefit.errors import DataError, OptionError
from truefit.formula.basis import check_size
from truefit.formula.batch import Batch, Field
from truefit.formula.encoding import check_frequencies, design_for, encode, is_missing, numbers, values_of
from truefit.formula.expressions import Expression
from truefit.formula.spec import Spec, build_spec
from truefit.sources import Source

# (batch, position of its first row) -> the rows of each fold, which together are all the rows.
Splitter = Callable[[Batch, int], Sequence[np.ndarray]]


@dataclass(frozen=True, eq=False)
class Dataset:
    source: Source
    spec: Spec
    frequency: bool = False  # the weights count repeated rows
    _held: dict[tuple[Field, ...], Batch] = field(default_factory=dict, repr=False)

    def respecified(self, **changes: object) -> "Dataset":
        """The same rows under a recipe with `changes`, such as another degree."""
        return replace(self, spec=build_spec(self.spec.recipe._replace(**changes)))  # type: ignore[arg-type]

    def require_second_pass(self, option: str) -> None:
        """Call before the first pass, so that a source that can be read only once is not used up."""
        if not self.source.rereadable:
            raise OptionError(
                f"{option} needs a second pass over the rows, but an iterator can be read only once. "
                "Pass a list of the batches, or write them to a file."
            )

    def _fields(self, extra: Sequence[Field]) -> tuple[Field, ...]:
        return tuple(dict.fromkeys((*self.spec.fields, *extra))) if extra else self.spec.fields

    def batches(self, extra: Sequence[Field] = ()) -> Iterable[Batch]:
        """The rows in order, on this machine. A table in memory is converted only once."""
        fields = self._fields(extra)
        if not self.source.in_memory:
            return self.source.batches(fields)
        if (batch := self._held.get(fields)) is None:
            batch = self._held[fields] = next(self.source.batches(fields))
        return [batch]

    def scan(self, step: Step[State], merge: Merge[State], extra: Sequence[Field] = ()) -> State:
        """One pass over the spec's columns and the `extra` ones, wherever the rows are."""
        if self.source.in_memory:
            total = fold(self.batches(extra), step, merge)
        else:
            total = scan(self.source, self._fields(extra), step, merge)
        if total is None:
            raise DataError(no_rows_message(0, 0))
        return total

    def with_learned_constants(self) -> "Dataset":
        """Find, with a pass each, the constants of any center() or scale() inside other arithmetic."""
        data = self
        for node in self.spec.buried:
            self.require_second_pass(f"{node.text} inside other arithmetic")
            count, mean, squares = data.scan(partial(_spread, data.spec, node.arguments[0]), _merge_spreads)
            deviation = math.sqrt(squares / max(count - 1, 1)) if node.op == "scale" else 1.0
            data = data.respecified(learned=(*data.spec.recipe.learned, (float(mean), deviation or 1.0)))
        return data

    def measure(
        self, splitter: Splitter | None = None, extra: Sequence[Field] = (), after: Measurement | None = None
    ) -> Measurement:
        """The moments of all rows, split into folds by `splitter`, and added to those of `after`."""
        check_size(len(self.spec.variables) - len(self.spec.responses))
        check_size(len(self.spec.recipe.others) * self.spec.recipe.sparse)
        step = _Measure(self.spec, self.frequency, splitter, self.source.in_memory and after is None)
        if after is not None:
            step.units = after.moments.tally.units
        elif isinstance(self.source, RemoteSource):
            step.units = self.source.first(self._fields(extra), partial(_units, self.spec))
        for may_retry in (self.source.rereadable and after is None, False):
            found = self.scan(step, Measurement.merge, extra)
            found = found if after is None else after.merge(found)
            if in_range(found.moments):
                return found if step.whole else found.settled()
            if not may_retry:
                break
            step.units = units_from_ranges(found.moments.tally)
        raise DataError(
            "The values or weights span too many orders of magnitude to be squared in float64. Look for a "
            "stray huge or tiny value, rescale the column, or lower the degree."
        )


@dataclass
class _Measure:
    """The step of `Dataset.measure`. The first usable rows fix the units for all that follow."""

    spec: Spec
    frequency: bool
    splitter: Splitter | None
    whole: bool  # the batch is all the data, so an error estimate can be trusted
    units: np.ndarray | None = None

    def __call__(self, batch: Batch, position: int) -> Measurement:
        spec, design = self.spec, design_for(batch, self.spec)
        block = encode(batch, design)
        if self.frequency:
            check_frequencies(batch, spec)
        if self.units is None:
            self.units = block.choose_units()
        if self.units is None and self.whole and batch.size:
            for name, _ in (each for each in spec.fields if is_missing(batch.columns[each]).all()):
                raise DataError(
                    f"Column {name!r} is empty, so no row is complete. Leave it out of the model."
                )
        units = np.ones((2, len(block.table))) if self.units is None else self.units
        blocks = [block] if self.splitter is None else list(map(block.take, self.splitter(batch, position)))
        unweighted = None
        if spec.learns and spec.recipe.weights is not None and not self.frequency:
            plain_units = units.copy()
            plain_units[0, 0] = 1
            unweighted = encode(batch, design, weighted=False).moments(plain_units)

        def collect(parts: Sequence[Moments]) -> Measurement:
            folds = tuple(parts) if self.splitter else ()
            found = Measurement(design, reduce(Moments.merge, parts), unweighted, folds)
            return found.settled() if self.whole else found

        return measure_accurately(blocks, units, spec.separate_responses * self.whole, collect)


def _units(spec: Spec, batch: Batch, _position: int) -> np.ndarray | None:
    return encode(batch, design_for(batch, spec)).choose_units()


Spread = tuple[int, float, float]  # count, mean, Σ (x - mean)²


def _spread(spec: Spec, expression: Expression, batch: Batch, _position: int) -> Spread:
    values = values_of(expression, batch, spec)
    used = np.isfinite(values)
    for column in map(batch.columns.__getitem__, spec.fields):
        used &= ~is_missing(column)
    if spec.recipe.weights is not None:
        used &= numbers(batch, spec, spec.recipe.weights) > 0
    values = values[used]
    return (
        (len(values), float(values.mean()), float(values.var() * len(values))) if len(values) else (0, 0, 0)
    )


def _merge_spreads(a: Spread, b: Spread) -> Spread:
    count, gap = a[0] + b[0], b[1] - a[1]
    share = b[0] / max(count, 1)
    return count, a[1] + gap * share, a[2] + b[2] + gap**2 * a[0] * share
