"""The options that settle what a file leaves open."""

from collections.abc import Callable
from dataclasses import dataclass

from truefit.errors import OptionError, check_choice

# Called after each batch with the fraction done, if that is known, and the rows so far.
Progress = Callable[[float | None, int], None]


@dataclass(frozen=True)
class ReadOptions:
    sheet: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    dayfirst: bool | None = None
    delimiter: str | None = None

    def __post_init__(self) -> None:
        if self.decimal is not None:
            check_choice("decimal mark", self.decimal, (".", ","))
        if not isinstance(self.dayfirst, bool | None):
            raise OptionError(f"dayfirst must be True or False, not {self.dayfirst!r}.")
        if self.delimiter is not None and not _can_delimit(self.delimiter):
            raise OptionError(
                f"The delimiter must be one character, such as ';', or 'tab' or 'space', "
                f"not {self.delimiter!r}."
            )
        if self.encoding is not None:
            try:
                "".encode(self.encoding)
            except (LookupError, TypeError, ValueError):
                raise OptionError(
                    f"Unknown encoding {self.encoding!r}. Common ones are utf-8, cp1252, utf-16 and cp1251."
                ) from None


def _can_delimit(delimiter: object) -> bool:
    return isinstance(delimiter, str) and len(delimiter.encode()) == 1 and delimiter not in '"\r\n\0'
