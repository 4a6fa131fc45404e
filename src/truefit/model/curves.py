"""Gathering the fit plot: the rows as clouds, and the model's curves through them."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from truefit.engine.dataset import Dataset
from truefit.errors import DataError, OptionError
from truefit.formula.batch import MICROSECONDS_PER_DAY, Batch, Field, Labels
from truefit.formula.design import Design
from truefit.formula.encoding import encode, labels_of, values_of
from truefit.formula.expressions import column
from truefit.formula.spec import Spec
from truefit.inference.estimate import Estimate
from truefit.inference.intervals import interval_table
from truefit.model.description import formula_of, response_name
from truefit.report.cloud import Cloud
from truefit.report.plots.canvas import COLOURS, Axis
from truefit.report.plots.rows import Band, Curve, draw_curves, draw_observed

# Other predictors by label. Each takes new rows as a dict of columns, and gives a value for each row.
Overlay = Mapping[str, Callable[[dict[str, np.ndarray]], Any]]

_CURVE_POINTS = 400
_OVERLAY_ROWS = 600


def response_axis(spec: Spec) -> Axis:
    name = response_name(spec)
    return Axis(name, spec.kinds.get(name.strip("`")) == "time")


def draw_fit(ax: Axes, estimate: Estimate, data: Dataset, overlay: Overlay) -> None:
    design, spec = estimate.design, estimate.design.spec
    x = _sole_predictor(design)
    clouds = data.scan(partial(_clouds, estimate, x), _merge_each)
    require_rows(clouds)
    title, y = formula_of(spec), response_axis(spec)
    if x is None:
        draw_observed(ax, title, y, clouds[0], _other_points(estimate, data, overlay))
        return
    cells = product(*(range(len(design.levels[index])) for index in _label_factors(spec)))
    curves = [
        _curve(estimate, x, cloud.span, cell, overlay) if cloud.total else None
        for cloud, cell in zip(clouds, cells, strict=True)
    ]
    draw_curves(ax, title, Axis(x, spec.kinds.get(x) == "time"), y, clouds, curves)


def require_rows(clouds: Sequence[Cloud]) -> None:
    if not any(cloud.total for cloud in clouds):
        raise DataError("No row can be plotted: each has a missing value or weight zero.")


def _label_factors(spec: Spec) -> list[int]:
    """The factors that are columns of their own. Others, such as C(x > 5), follow from numbers."""
    return [index for index, factor in enumerate(spec.factors) if factor.expression.op == "column"]


def _sole_predictor(design: Design) -> str | None:
    """The column along which the model is a curve, or a few curves; None if there is no such column."""
    spec = design.spec
    numeric = [name for name, kind in spec.predictor_fields if kind != "label"]
    labels = [spec.factors[index].expression.value for index in _label_factors(spec)]
    curves = math.prod(len(design.levels[index]) for index in _label_factors(spec))
    distinct = len({*numeric, *labels}) == 1 + len(labels)
    return numeric[0] if len(numeric) == 1 and distinct and curves <= len(COLOURS) else None


def _observed(estimate: Estimate, batch: Batch) -> np.ndarray:
    """The response, NaN in rows that the fit leaves out."""
    block = encode(batch, estimate.design, weighted=False)
    return (
        block.combine(estimate.units, estimate.problem.columns.responses(), False)[0] * estimate.residual_unit
    )


def _clouds(estimate: Estimate, x: str | None, batch: Batch, _position: int) -> list[Cloud]:
    """A cloud along `x` for each cell of the factors, or else one along the fitted values."""
    design, spec = estimate.design, estimate.design.spec
    observed = _observed(estimate, batch)
    if x is None:
        return [Cloud.of(estimate.predict_batch(batch, "missing"), observed)]
    values, cell, cells = values_of(column(x), batch, spec), np.zeros(batch.size, np.intp), 1
    for index in _label_factors(spec):
        labels, levels = labels_of(spec.factors[index], batch, spec), design.levels[index]
        cell = cell * len(levels) + np.append(levels.positions(labels.levels), -1)[labels.codes]
        cells *= len(levels)
    return [Cloud.of(values[rows], observed[rows]) for rows in (cell == each for each in range(cells))]


def _merge_each(a: list[Cloud], b: list[Cloud]) -> list[Cloud]:
    return list(map(Cloud.merge, a, b))


def _curve(estimate: Estimate, x: str, span: np.ndarray, cell: tuple[int, ...], overlay: Overlay) -> Curve:
    design, spec = estimate.design, estimate.design.spec
    grid = np.linspace(span[0], span[1], _CURVE_POINTS)
    if 0 < 100 * span[0] < span[1]:  # log(x) and 1/x bend sharply near zero
        grid = np.union1d(grid, np.geomspace(span[0], span[1], _CURVE_POINTS // 4))
    raw = grid * (MICROSECONDS_PER_DAY if spec.kinds.get(x) == "time" else 1)
    columns: dict[Field, np.ndarray | Labels] = {spec.field(x): raw}
    names = []
    for index, position in zip(_label_factors(spec), cell, strict=True):
        name, level = spec.factors[index].expression.value, design.levels[index].values[position]
        columns[name, "label"] = Labels(np.zeros(len(grid), np.int32), (level,))
        names.append(f"{name} = {level}")
    batch = Batch(columns, len(grid), np.asarray)
    for variable in spec.predictors:  # the curve has a gap where a term is undefined
        raw[np.isinf(values_of(variable, batch, spec))] = np.nan
    fitted, bands = estimate.predict_batch(batch, "missing"), _bands(estimate, batch)
    others = _predictions(overlay, batch, np.flatnonzero(np.isfinite(fitted)))
    return Curve(", ".join(names) or ("truefit" if overlay else "fit"), grid, fitted, bands, others)


def _bands(estimate: Estimate, batch: Batch) -> dict[str, Band]:
    """A prediction band needs one variance for all rows, which weights and robust errors deny."""
    if not estimate.solution.classical or estimate.residual_df <= 0:
        return {}
    recipe = estimate.design.spec.recipe
    alike = estimate.robust is None and (recipe.weights is None or estimate.frequency)
    kinds = (
        ("confidence", "prediction")
        if alike and not _label_factors(estimate.design.spec)
        else ("confidence",)
    )
    tables = {kind: interval_table(estimate, batch, kind, unseen="missing") for kind in kinds}
    return {f"95% {kind} band": (table["lower"], table["upper"]) for kind, table in tables.items()}


def _other_points(estimate: Estimate, data: Dataset, overlay: Overlay) -> dict[str, Band]:
    """Each other predictor's (fitted, observed) values, on a sample of the first batch."""
    if not overlay:
        return {}
    data.require_second_pass("overlay")
    batch = next(iter(data.batches()))
    observed = _observed(estimate, batch)
    usable = np.flatnonzero(np.isfinite(observed))
    rows = np.random.default_rng(0).choice(usable, min(len(usable), _OVERLAY_ROWS), replace=False)
    fields = estimate.design.spec.predictor_fields
    predictors = Batch({field: batch.columns[field] for field in fields}, batch.size, batch.row_numbers)
    found = _predictions(overlay, predictors, rows)
    return {label: (fitted[rows], observed[rows]) for label, fitted in found.items()}


def _predictions(overlay: Overlay, batch: Batch, rows: np.ndarray) -> dict[str, np.ndarray]:
    """What each function of `overlay` gives for `rows`; NaN elsewhere."""
    table, found = {}, {}
    for (name, kind), values in batch.columns.items():
        if isinstance(values, Labels):
            table[name] = np.array(values.levels, object)[values.codes[rows]]
        else:
            table[name] = values[rows].astype("datetime64[us]") if kind == "time" else values[rows]
    for label, predict in overlay.items():
        if (predicted := np.ravel(predict(table))).size != len(rows):
            raise OptionError(f"The overlay {label!r} gave {predicted.size:,} values for {len(rows):,} rows.")
        found[label] = np.full(batch.size, np.nan)
        found[label][rows] = predicted
    return found
