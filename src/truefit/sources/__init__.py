"""Arrays, frames and files as batches of typed rows, and results back to files."""

from truefit.sources.atomic import write_atomically
from truefit.sources.opening import open_source
from truefit.sources.output import refuse_overwriting, write_table, write_with_columns
from truefit.sources.source import Source

__all__ = [
    "Source",
    "open_source",
    "refuse_overwriting",
    "write_atomically",
    "write_table",
    "write_with_columns",
]
