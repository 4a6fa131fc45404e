"""Gathering the report: the summary, the checks on the rows, the plots and the further tables."""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from truefit.engine.dataset import Dataset
from truefit.errors import OptionError
from truefit.inference.collinearity import vif_table
from truefit.inference.estimate import Estimate
from truefit.inference.hypotheses import anova_table
from truefit.inference.residuals import residual_tests
from truefit.model import plotting
from truefit.model.curves import draw_fit
from truefit.model.description import describe
from truefit.model.survey import Survey, survey
from truefit.report.document import Notes, Piece, grid_of
from truefit.report.findings import Checks, findings
from truefit.report.numbers import degrees
from truefit.report.page import page
from truefit.report.plots.canvas import new_axes, shown
from truefit.report.summary import summary
from truefit.sources import refuse_overwriting, write_atomically

_MOST_ANOVA_TERMS = 30
_CHECKED = (
    "The checks look for missing values, redundant and collinear terms, influential rows, outliers, "
    "curvature, unequal variance, and likeness between neighbouring rows."
)
_UNCHECKED = (
    "Only missing values and redundant terms were checked. The other checks need the residuals of a "
    "least-squares optimum that is not a perfect fit, so judge this one from the plots."
)


def check_report_name(path: str | os.PathLike[str]) -> None:
    if Path(path).suffix.lower() not in (".html", ".htm", ""):
        raise OptionError(
            f"The report is a web page, so end its name in .html, not as in {os.fspath(path)!r}."
        )


def write_report(estimate: Estimate, data: Dataset, path: str | os.PathLike[str]) -> None:
    if not isinstance(path, str | os.PathLike):
        raise OptionError('The report needs a file name, as in report(data, "report.html").')
    refuse_overwriting(data.source, path)
    check_report_name(path)
    data.require_second_pass("A report")
    model, found = describe(estimate), survey(estimate, data)
    found.require_own_rows(estimate)
    checks = _checks(estimate, data, found) if model.classical and estimate.variance > 0 else None
    text = page(
        shown(model.formula, 160),
        summary(model),
        findings(model, checks),
        _CHECKED if checks else _UNCHECKED,
        dict(_plots(estimate, data, found)),
        dict(_tables(estimate, checks)) if checks else {},
    )
    with write_atomically(path) as temporary:
        temporary.write_text(text, "utf-8")


def _checks(estimate: Estimate, data: Dataset, found: Survey) -> Checks:
    numbering = "Rows are numbered as in the file." if found.origin else "Rows are counted from 0."
    tests = residual_tests(estimate, data)
    return Checks(tests, _inflation(estimate), found.influential, found.outlying, found.outliers, numbering)


def _inflation(estimate: Estimate) -> dict[str, float]:
    """Variance inflation by predictor, without what a term owes to its own powers and interactions.

    x and x² are collinear by construction and by the choice of origin, which says nothing of the data.
    So a column that is in several terms is judged as itself, against the other numeric columns.
    """
    design, spec = estimate.design, estimate.design.spec
    sources: dict[str, set[str]] = {}
    for column in design.columns:
        expressions = [feature.variable for feature in column.product.features]
        expressions += [spec.factors[factor].expression for factor, _ in column.cell]
        sources.setdefault(column.term, set()).update(name for e in expressions for name in e.columns())
    uses = Counter(name for names in sources.values() for name in names)
    found = {}
    if spec.intercept and len(design.terms) > 1:
        table = vif_table(estimate)
        for term, adjusted in zip(table["term"], table["adjusted"], strict=True):
            if all(uses[name] == 1 for name in sources.get(term, ())):
                found[term] = float(adjusted) ** 2
    plain = {v.columns()[0]: v for v in reversed(spec.predictors) if len(set(v.columns())) == 1}
    places = [0, *(design.tile_column[variable] for variable in plain.values())]
    gram = estimate.measurement.moments.gram[np.ix_(places, places)].real
    centred = (gram - np.outer(gram[0], gram[0]) / gram[0, 0])[1:, 1:]
    if wanted := [i for i, name in enumerate(plain) if uses[name] > 1 or not spec.intercept]:
        spreads = np.sqrt(np.where(centred.diagonal() > 0, centred.diagonal(), np.inf))
        inverse = np.linalg.pinv(centred / np.outer(spreads, spreads), 1e-12, hermitian=True)
        names = [variable.text.strip("`") for variable in plain.values()]
        found |= {names[index]: float(inverse[index, index]) for index in wanted}
    return found


def _plots(estimate: Estimate, data: Dataset, found: Survey) -> Iterator[tuple[str, Axes]]:
    for kind in plotting.KINDS:
        if plotting.why_not(estimate, kind) is None:
            ax = new_axes((9.5, 5) if kind == "fit" else (5.4, 4))
            if kind == "fit":
                draw_fit(ax, estimate, data, {})
            elif kind in plotting.RESIDUAL_KINDS:
                plotting.draw_from_survey(ax, estimate, kind, found)
            else:
                plotting.draw_from_model(ax, estimate, kind)
            yield kind, ax


def _tables(estimate: Estimate, checks: Checks) -> Iterator[tuple[str, list[Piece]]]:
    if 1 < len(estimate.design.terms) <= _MOST_ANOVA_TERMS and estimate.robust is None:
        names = {"sum_sq": "sum of squares", "mean_sq": "mean square", "f": "F"}
        table = {names.get(name, name): values for name, values in anova_table(estimate, 1).items()}
        note = "Each term is tested for what it adds to the terms above it."
        yield "Analysis of variance", [grid_of(table, {"df": degrees}), Notes([note])]
    names = {"studentized": "studentised residual", "cooks_distance": "Cook's distance"}
    columns = ("row", "fitted", "residual", "leverage", *names)
    table = {names.get(name, name): checks.influential[name][:5] for name in columns}
    note = f"Every data set has such rows; a Cook's distance below 0.5 is no concern. {checks.numbering}"
    yield "The rows with the most influence", [grid_of(table), Notes([note])]
