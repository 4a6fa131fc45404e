"""Checking that a file of new rows writes its percentages as the fitted rows did."""

from functools import partial

from truefit.inference.estimate import Estimate
from truefit.sources import Source
from truefit.sources.percentages import check_scale
from truefit.sources.table import Reader


def check_scales(estimate: Estimate, source: Source) -> Source:
    """`source`, unless it is refused. Its later files are checked against its first as they are read."""
    if isinstance(source, Reader) and source.paths:
        table, ranges = next(source.known_tables()), estimate.measurement.moments.tally.ranges.T[1:]
        for variable, limits in zip(estimate.design.spec.predictors, ranges, strict=False):
            if variable.op == "column":
                check_scale(table, variable.value, partial(max, abs(limits)), "the fitted rows")
    return source
