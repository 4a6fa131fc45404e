"""From data and options to a solution: measure, choose, solve.

Every method but least squares is imported on demand, so that a plain fit pays for none of them.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from truefit.engine.dataset import Dataset
from truefit.engine.measurement import Measurement
from truefit.errors import OptionError
from truefit.solvers.least_squares import least_squares
from truefit.solvers.solution import Solution

if TYPE_CHECKING:
    from truefit.solvers.descent import Rule
    from truefit.solvers.penalised import Penalty
    from truefit.solvers.penalised.system import System
    from truefit.solvers.selection import CrossValidation


def solve(
    data: Dataset,
    *,
    auto_degree: bool = False,
    penalty: Penalty | None = None,
    solver: Rule | None = None,
    cv: CrossValidation | None = None,
) -> tuple[Measurement, Solution]:
    """With `auto_degree`, `data` is of degree 1, and the measurement is of the degree chosen."""
    if not auto_degree and penalty is None and solver is None and cv is None:
        measurement = data.measure()
        return measurement, least_squares(measurement.problem)

    _check(penalty, solver)
    if solver is not None and solver.needs_rows:
        data.require_second_pass(f"The solver {type(solver).__name__}")
    if auto_degree or (penalty is not None and not penalty.is_fixed):
        return _solve_by_choice(data, auto_degree, penalty, solver, cv)
    if cv is not None:
        raise OptionError(
            'cv has nothing to choose. Pass degree="auto" or a penalty without alpha, or leave cv out.'
        )
    if penalty is None or solver is not None:
        measurement = data.measure()
        return measurement, _from_moments(measurement, penalty, solver, data)

    from truefit.solvers.penalised.wide import system_of

    system = system_of(data)
    return system.measurement, _penalised(system, penalty, None, data)


def resolve(
    measurement: Measurement, *, penalty: Penalty | None = None, solver: Rule | None = None
) -> Solution:
    """The solution from moments alone, as after an update."""
    _check(penalty, solver)
    if penalty is not None and not penalty.is_fixed:
        raise OptionError(
            "This model's penalty is chosen by cross-validation, which needs all the rows. Fit them all "
            "again, or give the penalty one alpha to make a model that can be updated."
        )
    if solver is not None and solver.needs_rows:
        raise OptionError(f"The solver {type(solver).__name__} needs all the rows. Fit them all again.")
    if len(measurement.moments.gram) != measurement.design.basis.size:
        raise OptionError("A fit to wide data keeps no cross-products to add to. Fit all the rows again.")
    return _from_moments(measurement, penalty, solver, None)


def _check(penalty: Penalty | None, solver: Rule | None) -> None:
    if penalty is None:
        return
    from truefit.solvers.penalised import ElasticNet, Lasso, Ridge

    if not isinstance(penalty, Ridge | Lasso | ElasticNet):
        raise OptionError(
            f"penalty must be Ridge(alpha), Lasso(alpha) or ElasticNet(alpha, l1_ratio), not {penalty!r}."
        )
    if solver is not None and (penalty.positive or any(each.l1_share for each in penalty.variants())):
        raise OptionError(
            f"The descent solvers need a smooth objective, and the {'non-negative ' * penalty.positive}"
            f"{penalty.name} has corners. Leave out solver, or use a plain Ridge."
        )


def _solve_by_choice(
    data: Dataset, auto_degree: bool, penalty: Penalty | None, solver: Rule | None, cv: CrossValidation | None
) -> tuple[Measurement, Solution]:
    from truefit.solvers.selection import CrossValidation
    from truefit.solvers.selection.choice import choose

    if not isinstance(cv, CrossValidation | None):
        raise OptionError(f"cv must be a CrossValidation, such as CrossValidation(folds=10), not {cv!r}.")
    choice = choose(data, auto_degree, penalty, cv or CrossValidation())
    measurement = replace(choice.system.measurement, folds=())
    data = replace(data, spec=measurement.design.spec)
    if choice.penalty is None:
        solution = _from_moments(choice.system.measurement, None, solver, data)
    else:
        solution = _penalised(choice.system, choice.penalty, solver, data)
    details = {**solution.details, **choice.details}
    return measurement, replace(solution, notes=choice.notes + solution.notes, details=details)


def _from_moments(
    measurement: Measurement, penalty: Penalty | None, solver: Rule | None, data: Dataset | None
) -> Solution:
    if penalty is not None:
        from truefit.solvers.penalised.on_moments import OnMoments

        return _penalised(OnMoments(measurement), penalty, solver, data)
    if solver is None:
        return least_squares(measurement.problem)
    from truefit.solvers.descent import descend

    return descend(solver, measurement, data)


def _penalised(system: System, penalty: Penalty, solver: Rule | None, data: Dataset | None) -> Solution:
    from truefit.solvers.penalised.fitting import fit_penalised
    from truefit.solvers.penalised.on_moments import OnMoments

    alpha, has_moments = penalty.alpha, isinstance(system, OnMoments)
    assert isinstance(alpha, float)
    l2 = system.strengths(penalty)[1]
    if alpha == 0 and has_moments and not penalty.positive:
        plain = _from_moments(system.measurement, None, solver, data)
        return replace(plain, details={**plain.details, "alpha": alpha})
    if solver is None:
        return fit_penalised(system, penalty, alpha)[0]
    if not has_moments:
        raise OptionError("The descent solvers cannot take data this wide. Leave out solver.")
    from truefit.solvers.descent import descend

    found = descend(solver, system.measurement, data, alpha * l2)
    method, details = f"{penalty.describe(alpha)} by {found.method}", {**found.details, "alpha": alpha}
    return replace(found, method=method, classical=False, details=details)
