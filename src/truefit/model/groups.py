"""`fit_groups`: one model for each group of rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from truefit.core.kernels.tiles import USED
from truefit.core.units import in_range
from truefit.engine.binding import attach, bind_formula
from truefit.engine.dataset import Dataset
from truefit.engine.opening import open_data, refuse_unknown
from truefit.errors import DataError, FormulaError, OptionError, check_choice, suggest
from truefit.formula.batch import Field, Labels
from truefit.inference.distributions import t_critical, t_tails
from truefit.inference.estimate import Estimate
from truefit.inference.tables import Table
from truefit.model.fit import Fit
from truefit.model.tables import as_frame
from truefit.report.document import Facts, Notes, grid_of
from truefit.report.numbers import counted
from truefit.report.rendering import Rendered, render
from truefit.solvers.least_squares import least_squares
from truefit.solvers.many.grouped import Groups, measure_groups
from truefit.solvers.many.keys import key_columns, key_tuples
from truefit.solvers.many.solving import MSE, R2, RANK, SIGMA, Answers
from truefit.sources import open_source

_STATUSES = {
    "no rows": "no usable row",
    "not fitted": "no fit; asking for one by its key says why",
    "too few rows": "too few rows for standard errors",
    "aliased": "aliased terms or missing levels, which are left blank",
}


def bind_by(
    formula: str,
    data: Any,
    by: Any,
    degree: int,
    interactions: bool,
    weights: Any,
    reading: Mapping[str, Any],
) -> tuple[Dataset, tuple[str, ...]]:
    """The data bound to the formula, and the names of the `by` columns, which `.` leaves out."""
    wanted = [by] if isinstance(by, str) else by
    if not (isinstance(wanted, list | tuple) and all(isinstance(name, str) for name in wanted)):
        raise OptionError("by must be the name of a column, or a list of names. Add the keys to the data.")
    source, names = attach(open_data(data, reading), weights=weights)
    columns = tuple(dict.fromkeys(map(source.resolve, wanted)))
    spec = bind_formula(formula, source, degree, interactions, names["weights"], columns)
    if spec.buried:
        raise FormulaError(
            f"{spec.buried[0].text} inside other arithmetic cannot be learned for each group or window. "
            "Compute that column first, or write the constant into the formula."
        )
    return Dataset(source, spec), columns


def keyed(by: Sequence[str], keys: Sequence[Labels], rows: np.ndarray | slice, table: Table) -> Table:
    """`table`, after some rows of the key columns. A key named like one of its columns becomes by_<name>."""
    columns = {}
    for name, key in zip(by, keys, strict=True):
        kinds = set(map(type, key.levels))  # a frame's column has one type
        common = str if str in kinds else float if float in kinds else int if int in kinds else bool
        values = np.array([*map(common, key.levels), None], object)[key.codes[rows]]
        columns[f"by_{name}" if name in table else name] = values.tolist()
    return columns | table


def json_ready(table: Table) -> dict[str, Any]:
    """Arrays as lists, with None for a number that is not finite."""
    return {
        name: np.where(np.isfinite(v), v.astype(object), np.array(None)).tolist()
        if isinstance(v, np.ndarray)
        else v
        for name, v in table.items()
    }


@dataclass(frozen=True, eq=False, repr=False)
class GroupFits:
    """A least-squares fit for each group. It holds no rows. `result[key]` is one group's `Fit`."""

    _groups: Groups
    _answers: Answers
    is_pandas: bool = False

    @property
    def by(self) -> list[str]:
        return list(self._groups.by)

    @property
    def terms(self) -> list[str]:
        return list(self._groups.design.names)

    @property
    def groups(self) -> list[Any]:
        """The keys in sorted order: values for one `by` column, and tuples for several."""
        keys = key_tuples(self._groups.keys)
        return keys if len(self.by) > 1 else [key[0] for key in keys]

    @property
    def coef(self) -> np.ndarray:
        """[group, term], in the user's units; NaN where a group cannot estimate the term."""
        return self._answers.coef.copy()

    @property
    def stderr(self) -> np.ndarray:
        return self._answers.stderr.copy()

    @property
    def missing_keys(self) -> int:
        """The number of rows left out for having no key."""
        return self._groups.missing_keys

    def _figures(self) -> Table:
        figures, nobs = self._answers.figures, self._groups.stacks[0].counts[:, USED].astype(np.int64)
        rank = figures[:, RANK]
        cases = [nobs == 0, np.isnan(rank), nobs <= rank, rank < len(self.terms)]
        return {
            "nobs": nobs,
            "rank": np.nan_to_num(rank).astype(np.int64),
            "r2": figures[:, R2].copy(),
            "mse": figures[:, MSE].copy(),
            "sigma": figures[:, SIGMA].copy(),
            "status": np.select(cases, list(_STATUSES), "ok").tolist(),
        }

    def plain_metrics(self) -> Table:
        """`metrics` as a dict of columns."""
        return keyed(self.by, self._groups.keys, slice(None), self._figures())

    def plain_table(self, level: float = 0.95, most: int | None = None) -> Table:
        """`coefficients` as a dict of columns, for the first `most` groups or for all."""
        coef, stderr, figures = self.coef[:most], self.stderr[:most], self._figures()
        df = (figures["nobs"] - figures["rank"])[:most]
        with np.errstate(all="ignore"):  # a perfect fit has errors of zero
            t = coef / stderr
        p, margin = np.empty_like(t), np.empty_like(t)
        for each in np.unique(df):
            same = df == each
            p[same], margin[same] = t_tails(t[same], each), t_critical(level, each) * stderr[same]
        numbers = {"estimate": coef, "stderr": stderr, "t": t, "p": p}
        numbers |= {"lower": coef - margin, "upper": coef + margin}
        table = {"term": self.terms * len(coef)} | {name: v.ravel() for name, v in numbers.items()}
        return keyed(self.by, self._groups.keys, np.repeat(np.arange(len(coef)), len(self.terms)), table)

    def coefficients(self, level: float = 0.95) -> Any:
        """A row for each group and term: the `by` columns, term, estimate, stderr, t, p, lower, upper."""
        return as_frame(self.plain_table(level), self.is_pandas)

    def metrics(self) -> Any:
        """A row for each group: the `by` columns, nobs, rank, r2, mse, sigma, status."""
        return as_frame(self.plain_metrics(), self.is_pandas)

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON values, with None for NaN. The lists after `terms` have an entry for each group."""
        head = {"by": self.by, "missing_keys": self.missing_keys, "terms": self.terms}
        groups = [list(key) if isinstance(key, tuple) else key for key in self.groups]
        return json_ready(
            head | {"groups": groups, "coef": self.coef, "stderr": self.stderr} | self._figures()
        )

    def summary(self, format: str = "text", *, level: float = 0.95, most: int | None = 10) -> Rendered:
        """The coefficients and metrics of the first `most` groups; of all with `most=None`."""
        metrics, statuses = self.plain_metrics(), self._figures()["status"]
        facts = [
            ("Model", str(self._groups.design.spec.recipe.formula)),
            ("Groups", f"{len(self):,} by {', '.join(self.by)}"),
            ("Rows", f"{metrics['nobs'].sum():,} used"),
        ]
        notes = [
            f"{counted(statuses.count(status), 'group')} with {meaning}."
            for status, meaning in _STATUSES.items()
            if status in statuses
        ]
        notes += [f"{counted(self.missing_keys, 'row')} left out for a missing key."] * (
            self.missing_keys > 0
        )
        if most is not None and most < len(self):
            notes.append(f"Only the first {counted(most, 'group')} are shown.")
        shown = grid_of({name: column[:most] for name, column in metrics.items()})
        return render([Facts(facts), grid_of(self.plain_table(level, most)), shown, Notes(notes)], format)

    def predict(self, new: Any, *, unseen: str = "error", **reading: Any) -> np.ndarray:
        """One value for each row of `new`, from its group's model; NaN for an incomplete row.

        A group that was not fitted, or a category that the row's group did not have, is an error, or NaN
        with `unseen="missing"`.
        """
        check_choice("unseen", unseen, ("error", "missing"))
        fields = tuple(dict.fromkeys([*self._groups.design.spec.predictor_fields, *self._key_fields()]))
        batches = open_data(new, reading).batches(fields)
        parts = [self._groups.predict_batch(self._answers, batch, unseen) for batch in batches]
        return np.concatenate([np.empty(0), *parts])

    def _key_fields(self) -> list[Field]:
        return [(name, "label") for name in self.by]

    def _find(self, key: Any) -> int:
        """The key is read as a row of data would be, so that a date matches in any of its types."""
        values = tuple(key) if isinstance(key, tuple | list) else (key,)
        if len(values) != len(self.by):
            return -1
        if (found := self._groups.find(values)) >= 0:
            return found
        source = open_source({name: [value] for name, value in zip(self.by, values, strict=True)})
        columns = key_columns(next(source.batches(self._key_fields())), self.by)
        return -1 if any(each.codes[0] < 0 for each in columns) else self._groups.find(key_tuples(columns)[0])

    def __getitem__(self, key: Any) -> Fit:
        if (at := self._find(key)) < 0:
            raise DataError(f"There is no group {key!r} of {', '.join(self.by)}. {suggest(key, self.groups)}")
        if self._groups.stacks[0].counts[at, USED] == 0:
            raise DataError(f"Group {key!r} has no usable row: each has a missing value or weight zero.")
        measurement = self._groups.measurement(at)
        if not in_range(measurement.moments):
            raise DataError(f"Group {key!r} spans too many orders of magnitude. Look for a stray value.")
        return Fit(Estimate(measurement, least_squares(measurement.problem)), is_pandas=self.is_pandas)

    def __contains__(self, key: Any) -> bool:
        return self._find(key) >= 0

    def __iter__(self) -> Iterator[Any]:
        return iter(self.groups)

    def __len__(self) -> int:
        return len(self._groups)

    def __repr__(self) -> str:
        return str(self.summary())


def fit_groups(
    formula: str,
    data: Any,
    *,
    by: str | Sequence[str],
    degree: int = 1,
    interactions: bool = False,
    weights: Any = None,
    **reading: Any,
) -> GroupFits:
    """Fit `formula` to each group of rows that agree in the column or columns `by`, in one pass.

    Each group gets what `fit` gives on its rows. The other arguments are those of `fit`.
    """
    refuse_unknown(reading, ("by", "degree", "interactions", "weights"))
    dataset, columns = bind_by(formula, data, by, degree, interactions, weights, reading)
    if not columns:
        raise OptionError("by must name at least one column. For a single model, use fit.")
    groups = measure_groups(dataset, columns)
    return GroupFits(groups, groups.solve(), dataset.source.is_pandas)
