"""`Groups`: the moments of each group, from one pass over the rows; and predicting by group."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce

import numpy as np

from truefit.core.kernels.combine import combine
from truefit.core.kernels.compiled import kernel
from truefit.core.kernels.gathering import Reader
from truefit.core.kernels.gram import Sparse
from truefit.core.kernels.tiles import FIRST_INVALID, MISSING
from truefit.core.moments import Moments
from truefit.engine.dataset import Dataset
from truefit.engine.measurement import Measurement
from truefit.errors import DataError
from truefit.formula.batch import Batch, Labels, Level
from truefit.formula.design import Design, design_of
from truefit.formula.encoding import design_for, encode, labels_of
from truefit.formula.levels import Levels, spelling
from truefit.formula.spec import Spec
from truefit.solvers.many.keys import chained, group_by, key_columns, key_tuples
from truefit.solvers.many.solving import Answers, solve_stack
from truefit.solvers.many.stack import Stack, in_runs, measure_runs, merge_stacks, reading

_UNSEEN_ADVICE = 'To predict such rows as missing, pass unseen="missing".'


@dataclass(frozen=True, eq=False)
class Groups:
    by: tuple[str, ...]
    keys: tuple[Labels, ...]  # see `Grouping`
    design: Design
    stacks: tuple[Stack, ...]  # a second one has no weights, if center(), scale() or poly() need that
    rounding: np.ndarray  # see `Tally`
    missing_keys: int  # rows that are in no group

    def __len__(self) -> int:
        return len(self.keys[0].codes)

    @cached_property
    def _places(self) -> dict[tuple[str, ...], int]:
        return {tuple(map(spelling, key)): at for at, key in enumerate(key_tuples(self.keys))}

    @cached_property
    def _levels_present(self) -> list[np.ndarray]:
        return self.stacks[0].levels_present(self.design)

    def find(self, key: Sequence[Level]) -> int:
        """The place of a group; -1 if there is none."""
        return self._places.get(tuple(map(spelling, key)), -1)

    def describe(self, key: Sequence[Level]) -> str:
        return ", ".join(f"{name} = {level!r}" for name, level in zip(self.by, key, strict=True))

    def measurement(self, at: int) -> Measurement:
        """One group, with only its own levels."""
        levels = tuple(
            replace(each, values=tuple(v for v, has in zip(each.values, present[at], strict=True) if has))
            for each, present in zip(self.design.levels, self._levels_present, strict=True)
        )
        moments, *unweighted = (stack.moments(at, self.rounding) for stack in self.stacks)
        return Measurement(self.design, moments, unweighted[0] if unweighted else None).with_levels(levels)

    def solve(self) -> Answers:
        answers = Answers.unfilled(len(self), self.design, predicting=True)
        solve_stack(self.design, self.stacks, self.rounding, answers, np.arange(len(self)))
        return answers

    def predict_batch(self, answers: Answers, batch: Batch, unseen: str) -> np.ndarray:
        """Each row's fitted value under its group's model, summed in that group's shifted basis."""
        grouping = group_by(key_columns(batch, self.by))
        keys = key_tuples(grouping.keys)
        places = np.array([*map(self.find, keys), -1])
        if unseen == "error" and (strangers := (places[grouping.codes] < 0) & (grouping.codes >= 0)).any():
            row = int(strangers.argmax())
            raise DataError(
                f"The group {self.describe(keys[grouping.codes[row]])} in {batch.locate(row)} was not among "
                f"the groups fitted. {_UNSEEN_ADVICE}"
            )
        places[:-1][np.isnan(answers.figures[places[:-1], 0])] = -1
        block = encode(batch, self.design, response=False, unseen=unseen)
        rows, bounds = grouping.runs()
        reader, sparse = block.reader(np.empty((0, 0)), rows), block.sparse()
        units, found = self.stacks[0].units, np.full(batch.size, np.nan)

        def predict(start: int, stop: int) -> None:
            scratch, run = block.scratch(), (bounds[start : stop + 1], places[start:stop])
            _predict(reader, sparse, *run, units, answers.fitted, *scratch, found)
            block.tally(units, scratch)

        in_runs(predict, grouping.size, len(rows) * block.width * 32)
        for index, factor in enumerate(self.design.spec.factors):
            labels = labels_of(factor, batch, self.design.spec)
            codes = np.append(self.design.levels[index].positions(labels.levels), 0)[labels.codes]
            new = ~np.isnan(found) & ~self._levels_present[index][places[grouping.codes], codes]
            if unseen == "error" and new.any():
                level = labels.levels[labels.codes[row := int(new.argmax())]]
                raise DataError(
                    f"Column {factor.expression.text!r} has the category {level!r} "
                    f"in {batch.locate(row)}, which the group {self.describe(keys[grouping.codes[row]])} "
                    f"did not have. {_UNSEEN_ADVICE}"
                )
            found[new] = np.nan
        return found


@kernel
def _predict(
    reader: Reader,
    sparse: Sparse,
    bounds: np.ndarray,
    places: np.ndarray,
    units: np.ndarray,
    fitted: np.ndarray,
    hi: np.ndarray,
    lo: np.ndarray,
    ranges: np.ndarray,
    tally: np.ndarray,
    found: np.ndarray,
) -> None:
    for run in range(len(places)):
        g, start, stop = places[run], bounds[run], bounds[run + 1]
        if g >= 0:
            own, out = reading(reader, reader.rows, units[g]), np.empty((1, stop - start), np.float64)
            combine(own, sparse, start, stop, True, fitted[g : g + 1], hi, lo, ranges, tally, out, start)
            for i in range(start, stop):
                found[reader.rows[i]] = out[0, i - start]


def weightings(spec: Spec) -> tuple[bool, ...]:
    """Whether each stack that a spec needs is weighted."""
    return (True, False) if spec.learns and spec.recipe.weights is not None else (True,)


def _measure(spec: Spec, by: tuple[str, ...], batch: Batch, _position: int) -> list[Groups]:
    design, grouping = design_for(batch, spec), group_by(key_columns(batch, by))
    rows, bounds = grouping.runs()
    blocks = [encode(batch, design, weighted=weighted) for weighted in weightings(spec)]
    stacks = tuple(measure_runs(block, design, rows, bounds) for block in blocks)
    return [Groups(by, grouping.keys, design, stacks, blocks[0].rounding, batch.size - len(rows))]


def _gather(earlier: list[Groups], later: list[Groups]) -> list[Groups]:
    """Parts wait until they outweigh the first, so a batch never costs a copy of all the groups."""
    parts = earlier + later
    return parts if sum(len(part) + 64 for part in parts[1:]) < len(parts[0]) else [_merged(parts)]


def _merged(parts: Sequence[Groups], design: Design | None = None) -> Groups:
    first = parts[0]
    if design is None:
        columns = zip(first.design.spec.factors, *(part.design.levels for part in parts), strict=True)
        levels = tuple(reduce(partial(Levels.join, factor=factor), each) for factor, *each in columns)
        design = design_of(first.design.spec, levels)
    grouping = group_by([chained(each) for each in zip(*(part.keys for part in parts), strict=True)])
    targets = np.split(grouping.codes, np.cumsum([len(part) for part in parts])[:-1])
    designs = [part.design for part in parts]
    stacks = tuple(
        merge_stacks(list(zip(each, designs, targets, strict=True)), grouping.size, design)
        for each in zip(*(part.stacks for part in parts), strict=True)
    )
    rounding = np.max([part.rounding for part in parts], axis=0)
    return Groups(first.by, grouping.keys, design, stacks, rounding, sum(part.missing_keys for part in parts))


def _settled_design(groups: Groups) -> Design:
    """Without unused levels, and refused as a fit to all the rows would be."""
    stack = groups.stacks[0]
    counts = stack.counts[:, :FIRST_INVALID].sum(axis=0)
    counts[MISSING] += groups.missing_keys
    tally = replace(Stack.of_no_rows(1, groups.design).moments(0, groups.rounding).tally, counts=counts)
    in_use = (stack.grams.diagonal(axis1=1, axis2=2).real > 0).any(axis=0)
    return Measurement(groups.design, Moments(np.diag(in_use + 0j), tally)).settled().design


def measure_groups(data: Dataset, by: tuple[str, ...]) -> Groups:
    parts = data.scan(partial(_measure, data.spec, by), _gather, [(name, "label") for name in by])
    groups = parts[0] if len(parts) == 1 else _merged(parts)
    design = _settled_design(groups)
    return groups if design is groups.design else _merged([groups], design)
