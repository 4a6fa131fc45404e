"""Plain tables as the data frames that users get."""

from collections.abc import Mapping
from typing import Any


def as_frame(table: Mapping[str, Any], pandas: bool) -> Any:
    """A pandas frame if `pandas`, else a polars one."""
    if pandas:
        import pandas as pd

        return pd.DataFrame(dict(table), copy=False)
    import polars as pl

    return pl.DataFrame(dict(table))
