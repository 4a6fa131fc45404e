"""The one scan that every pass over the rows goes through."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from truefit.formula.batch import Batch, Field
from truefit.sources import Source

State = TypeVar("State")
# A step also gets the position of its batch's first row, which rises through the data.
Step = Callable[[Batch, int], State]
Merge = Callable[[State, State], State]


def fold(batches: Iterable[Batch], step: Step[State], merge: Merge[State], position: int = 0) -> State | None:
    """merge(... merge(step(b₀), step(b₁)) ...), in row order. None if there is no batch."""
    total = None
    for batch in batches:
        state = step(batch, position)
        total = state if total is None else merge(total, state)
        position += batch.size
    return total


class RemoteSource(Source):
    """Rows that live on other machines. Steps go there, so they must be picklable, and states come back."""

    @abstractmethod
    def fold(self, fields: Sequence[Field], step: Step[State], merge: Merge[State]) -> State | None:
        """`fold` over all partitions, merging neighbours."""

    @abstractmethod
    def first(self, fields: Sequence[Field], step: Step[State | None]) -> State | None:
        """The first result of `step` that is not None."""


def scan(source: Source, fields: Sequence[Field], step: Step[State], merge: Merge[State]) -> State | None:
    """`fold` over a source's batches, wherever its rows are."""
    if isinstance(source, RemoteSource):
        return source.fold(fields, step, merge)
    return fold(source.batches(fields), step, merge)
