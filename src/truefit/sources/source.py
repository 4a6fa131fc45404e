"""What the engine asks of any table."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

from truefit.formula.batch import Batch, Field, Kind


class Source(ABC):
    """A table that gives its rows as typed batches."""

    names: Sequence[str]
    # In memory, a pass costs no parsing, and `batches` gives exactly one batch.
    in_memory: bool = False
    # False for an iterator, whose `batches` can be called once only.
    rereadable: bool = True
    # Result tables come back as pandas for pandas input.
    is_pandas: bool = False

    @abstractmethod
    def resolve(self, name: str) -> str:
        """The entry of `names` that a user means by `name`, or an error that suggests the nearest."""

    @abstractmethod
    def kind(self, name: str) -> Kind:
        """What a column holds. Booleans are labels."""

    @abstractmethod
    def batches(self, fields: Sequence[Field]) -> Iterator[Batch]:
        """Every row in order, with the columns in `fields` converted and keyed as they were asked for."""

    def parts(self) -> Sequence["Source"]:
        """Consecutive pieces that can be pickled and read apart, for the workers of a cluster."""
        return [self]
