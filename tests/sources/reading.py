"""Sources as plain lists, for comparing with the values that a test expects."""

from datetime import UTC, datetime

import numpy as np

from truefit.formula.batch import Labels
from truefit.sources import open_source


def listed(column):
    if isinstance(column, Labels):
        assert len(set(column.levels)) == len(column.levels)
        return [column.levels[code] if code >= 0 else None for code in column.codes]
    return [None if value != value else value for value in column.tolist()]


def read(data, *names, **options):
    """Columns by name. A name may come with a kind, as ("x", "label"); without names, all are read."""
    source = open_source(data, **options)
    fields = [
        name if isinstance(name, tuple) else (name, source.kind(name)) for name in names or source.names
    ]
    columns = {name: [] for name, _ in fields}
    for batch in source.batches(fields):
        for field in fields:
            values = listed(batch.columns[field])
            assert len(values) == batch.size
            columns[field[0]] += values
    return columns


def row_numbers(data, name):
    batches = open_source(data).batches([(name, "number")])
    return [int(row) for batch in batches for row in batch.row_numbers(np.arange(batch.size))]


def moment(*parts):
    return datetime(*parts, tzinfo=UTC).timestamp() * 1e6
