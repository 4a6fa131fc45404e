"""Which factors of a term drop their baseline level, so that no column repeats what earlier terms span.

A factor's indicators span the constant plus its contrasts. A term therefore spans one piece for each
subset of its factors; it keeps the pieces that are new, and joins "A" with "A times the contrasts of
f" into "A times all levels of f". This is the rule of formulaic and patsy.
"""

from collections.abc import Iterator
from itertools import product

from truefit import limits
from truefit.errors import LimitError
from truefit.formula.parts import Factor, Part
from truefit.formula.spec import Spec, Term

# Parts in order, each with whether it drops its baseline.
Coding = tuple[tuple[Part, bool], ...]


def codings(spec: Spec) -> Iterator[tuple[Term, Coding]]:
    spanned: set[frozenset[tuple[Part, bool]]] = {frozenset()} if spec.intercept else set()
    for term in spec.terms:
        factors = sum(isinstance(part, Factor) for part in term.parts)
        if 3**factors > limits.COLUMNS:
            raise LimitError(f"{term.name} crosses {factors} factors, which makes too many columns.")
        choices: list[list[Coding]] = [
            [((p, True),), ()] if isinstance(p, Factor) else [((p, False),)] for p in term.parts
        ]
        pieces = [sum(choice, ()) for choice in product(*choices)]
        new = [piece for piece in pieces if frozenset(piece) not in spanned]
        spanned.update(map(frozenset, new))
        for coding in _join(new):
            yield term, coding


def _join(pieces: list[Coding]) -> list[Coding]:
    kept: list[Coding] = []
    for piece in sorted(pieces, key=len):
        for smaller in kept:
            extra = set(piece) - set(smaller)
            if len(piece) == len(smaller) + 1 and len(extra) == 1 and next(iter(extra))[1]:
                full = tuple((part, reduced and (part, reduced) not in extra) for part, reduced in piece)
                kept = _join([*(other for other in kept if other != smaller), full])
                break
        else:
            kept.append(piece)
    return kept
