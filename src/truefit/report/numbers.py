"""Numbers as people read them: by significant digits, so that no unit turns one into 0.000."""

import math

DIGITS = 6
ABSENT = "-"


def significant(value: float, digits: int = DIGITS) -> str:
    """`value` to `digits` significant digits. A round number loses its run of zeros."""
    if not math.isfinite(value):
        return ABSENT if math.isnan(value) else str(value)
    if value == 0:
        return "0"
    if 10 ** (digits - 1) <= abs(value) < 1e9:
        return f"{value:.0f}"
    text = f"{value:.{digits - 1}e}" if abs(value) < 1e-3 else f"{value:#.{digits}g}"
    mantissa, mark, exponent = text.partition("e")
    if mantissa.endswith(("000", ".")):
        mantissa = mantissa.rstrip("0").rstrip(".")
    return mantissa + mark + exponent


def p_value(p: float) -> str:
    return "<1e-300" if p < 1e-300 else significant(p, 3)


def p_statement(p: float) -> str:
    """As in "p = 0.0123"."""
    return "p < 1e-300" if p < 1e-300 else f"p = {p_value(p)}"


def r_squared(value: float) -> str:
    """With more digits near 1, so that only a perfect fit shows as 1."""
    nines = int(-math.log10(1 - value)) if 0 < value < 1 else 0
    return significant(value, min(max(DIGITS, nines + 3), 16))


def degrees(df: float) -> str:
    """Degrees of freedom, which a penalty can make fractional."""
    return f"{df:,.0f}" if float(df).is_integer() else significant(df)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
