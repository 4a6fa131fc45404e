"""The errors that a user can cause."""

from collections.abc import Iterable


class TruefitError(ValueError):
    """Base of every error that a user can cause. The message says what to try."""


class FormulaError(TruefitError):
    """A formula that cannot be read, or that does not suit the data."""


class DataError(TruefitError):
    """A file, table, column or cell that cannot be used."""


class OptionError(TruefitError):
    """An option that is unknown, out of range, or in conflict with another."""


class LimitError(TruefitError):
    """Input past one of the limits in docs/limits.md."""


class ConvergenceError(TruefitError):
    """An iterative solver that diverged, or could not reach the optimum."""


class ModelFileError(TruefitError):
    """A saved model that is damaged, or newer than this release."""


class MissingExtraError(TruefitError, ImportError):
    """A feature whose optional dependency is not installed."""

    @classmethod
    def of(cls, feature: str, extra: str) -> "MissingExtraError":
        return cls(
            f"{feature} needs truefit's [{extra}] extra. "
            f'In the truefit folder, run: pip install ".[{extra}]"'
        )


def suggest(word: object, choices: Iterable[object]) -> str:
    """A sentence that names the choice nearest to a misspelt `word`, or else lists the choices."""
    from difflib import get_close_matches

    names = {str(choice).casefold(): str(choice) for choice in choices}
    if close := get_close_matches(str(word).casefold(), names, n=1):
        return f"Did you mean {names[close[0]]!r}?"
    return f"Choose from {listing(map(repr, names.values()))}."


def listing(items: Iterable[str], most: int = 12) -> str:
    """Items joined by commas, with a count in place of those past `most`."""
    every = list(items)
    rest = f" and {len(every) - most:,} more" if len(every) > most else ""
    return ", ".join(every[:most]) + rest


def check_choice(option: str, value: object, choices: Iterable[object]) -> None:
    """Refuse a `value` that is not one of `choices`."""
    allowed = list(choices)
    if not isinstance(value, str | None) or value not in allowed:
        raise OptionError(f"Unknown {option} {value!r}. {suggest(value, allowed)}")


def check_whole(option: str, value: object, least: int = 1) -> None:
    """Refuse a `value` that is not a whole number from `least` up."""
    if isinstance(value, bool) or not hasattr(value, "__index__") or value.__index__() < least:
        raise OptionError(f"{option} must be a whole number, {least} or more, not {value!r}.")
