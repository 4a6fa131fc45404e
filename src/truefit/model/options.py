"""`Options`: how a model was solved for, which an update repeats and a model file records."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from truefit.errors import OptionError, check_choice

if TYPE_CHECKING:
    from truefit.solvers.descent import Rule
    from truefit.solvers.penalised import Penalty


def _solvers() -> dict[str, Any]:
    from truefit.solvers.descent import SOLVERS

    return dict(SOLVERS)


def _penalties() -> dict[str, Any]:
    from truefit.solvers.penalised import ElasticNet, Lasso, Ridge

    return {"ridge": Ridge, "lasso": Lasso, "elastic-net": ElasticNet}


_KINDS = {"solver": _solvers, "penalty": _penalties}


def make(option: str, value: Any, **settings: Any) -> Any:
    """The solver or penalty that `value` is, or names. "exact", the default solver, is None."""
    if value is None or (option == "solver" and isinstance(value, str) and value == "exact"):
        return None
    kinds = _KINDS[option]()
    if isinstance(value, str):
        check_choice(option, value, [*kinds, *["exact"] * (option == "solver")])
        return kinds[value](**settings)
    if not isinstance(value, tuple(kinds.values())):
        examples = ", ".join(f"tf.{kind.__name__}()" for kind in kinds.values())
        raise OptionError(f"{option} must be one of {examples}, or the name of one, not {value!r}.")
    return value


@dataclass(frozen=True)
class Options:
    solver: "Rule | None" = None
    penalty: "Penalty | None" = None
    auto_degree: bool = False

    def to_dict(self) -> dict[str, Any]:
        described: dict[str, Any] = {"auto_degree": self.auto_degree}
        for option, kinds in _KINDS.items():
            if (value := getattr(self, option)) is not None:
                name = next(name for name, kind in kinds().items() if isinstance(value, kind))
                described[option] = {"name": name, "settings": asdict(value)}
        return described

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "Options":
        made = {
            key: make(key, saved[key]["name"], **saved[key]["settings"]) for key in _KINDS if key in saved
        }
        return cls(**made, auto_degree=bool(saved["auto_degree"]))


DEFAULTS = Options()
