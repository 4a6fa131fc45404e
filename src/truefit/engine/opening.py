"""From the data and file options that a user passes to a source."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from truefit.errors import DataError, OptionError, suggest
from truefit.formula.spec import Spec
from truefit.sources import Source, open_source
from truefit.sources.arrays import Extended, is_sparse, open_matrix

READING_OPTIONS = ("sheet", "decimal", "encoding", "delimiter", "dayfirst", "progress", "scheduler")


def refuse_unknown(options: Mapping[str, Any], known: tuple[str, ...] = ()) -> None:
    """Refuse any of `options` that is not a file option; `known` are the caller's other options."""
    for name in options:
        if name not in READING_OPTIONS:
            raise OptionError(f"Unknown option {name!r}. {suggest(name, known + READING_OPTIONS)}")


def is_dask(data: Any) -> bool:
    return hasattr(type(data), "__dask_graph__")


def open_data(data: Any, reading: Mapping[str, Any]) -> Source:
    refuse_unknown(reading)
    options = dict(reading)
    scheduler = options.pop("scheduler", None)
    if scheduler is None and not is_dask(data):
        return open_source(data, **options)
    from truefit.engine.cluster import open_on_cluster

    return open_on_cluster(data, scheduler, options)


def open_xy(
    x: Any, extras: Mapping[str, Any], names: tuple[str, ...] | None = None, keep_sparse: bool = True
) -> tuple[Source, tuple[str, ...]]:
    """`open_matrix`, also for Dask collections."""
    if not is_dask(x):
        return open_matrix(x, extras, names, keep_sparse)
    from truefit.engine.cluster import open_matrix_on_cluster

    return open_matrix_on_cluster(x, extras, names)


def _is_matrix(data: Any) -> bool:
    """Whether `data` holds values without column names."""
    if isinstance(data, np.ndarray):
        return data.dtype.names is None
    if isinstance(data, list | tuple):
        return not data or (not isinstance(data[0], str | os.PathLike) and _is_matrix(data[0]))
    if isinstance(data, Source | Mapping | Iterator | str | os.PathLike) or hasattr(data, "columns"):
        return False
    row_of_frame = getattr(getattr(data, "index", None), "inferred_type", "") == "string"
    return not row_of_frame and (is_sparse(data) or hasattr(data, "__float__") or hasattr(data, "dtype"))


def open_predictors(data: Any, spec: Spec, extras: Mapping[str, Any], reading: Mapping[str, Any]) -> Source:
    """New rows for a model. Bare values suit a model from `fit_xy`, or one that has a single predictor."""
    recipe = spec.recipe
    if not _is_matrix(data):
        if recipe.sparse:
            raise DataError("This model was fitted to a sparse matrix, so it needs a matrix here too.")
        source = open_data(data, reading)
        return Extended(source, extras) if extras else source
    refuse_unknown(reading)
    names = recipe.others
    if recipe.formula is not None:
        names = tuple(dict.fromkeys(name for name, _ in spec.predictor_fields))
        if len(names) != 1:
            raise DataError(f"Columns are matched by name: pass a table or a dict with {', '.join(names)}.")
    if spec.factors or spec.kinds:
        table = np.asarray(data, object).reshape(-1, len(names)) if np.size(data) % len(names) == 0 else None
        if table is None or (len(names) > 1 and np.shape(data)[1:] != (len(names),)):
            raise DataError(f"Pass a table or a dict with the columns {', '.join(names)}.")
        columns = {names[0]: data} if np.ndim(data) < 2 else dict(zip(names, table.T, strict=True))
        return Extended(open_source(columns), extras)
    if recipe.sparse and not is_sparse(data):
        from scipy.sparse import csr_array

        data = csr_array(np.asarray(data, np.float64))
    return open_xy(data, extras, names, recipe.sparse)[0]
