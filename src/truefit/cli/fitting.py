"""`truefit fit`."""

import json
from argparse import Namespace
from dataclasses import fields
from typing import Any

import truefit as tf
from truefit.cli.files import opened, with_names_quoted
from truefit.cli.terminal import note
from truefit.errors import OptionError, check_choice
from truefit.inference.distributions import t_critical
from truefit.inference.tables import coefficient_table
from truefit.model.options import make
from truefit.sources import Source, write_table

_SOLVER_SETTINGS = ("step", "iterations", "start", "batch_size", "schedule")
_PENALTY_SETTINGS = ("alpha", "l1_ratio", "positive", "factor")
_FOLD_SETTINGS = ("folds", "fold_by", "ordered", "rule")
_FOR_ONE_MODEL = (
    *("plot", "report", "save", "vcov", "cluster", "lags", "solver", "penalty", "no_standardize"),
    "frequency",
    *(_SOLVER_SETTINGS + _PENALTY_SETTINGS + _FOLD_SETTINGS),
)


def run(given: Namespace) -> None:
    _check_outputs(given)
    many = given.by or given.window is not None
    with opened(given, [given.plot, given.report, given.save, given.output]) as source:
        given.formula = with_names_quoted(given.formula, source)
        result = _fit_many(given, source) if many else _fit_one(given, source)
        if not many:
            _write_files(result, given, source)
    if given.output is not None:
        write_table(_table(result, given), given.output)
        note(f"Wrote {given.output}")
    levelled = {} if given.window is not None else {"level": given.level}
    if given.json:
        print(json.dumps(result.to_dict(**({} if many else levelled)), allow_nan=False))
    else:
        print(result.summary(given.format, **levelled))


def _check_outputs(given: Namespace) -> None:
    """A slip in these should show before a long fit, and before any file is written."""
    check_choice("format", given.format, ("text", "markdown", "latex", "html"))
    t_critical(given.level, 0)
    if given.plot is not None:
        from truefit.model.plotting import KINDS
        from truefit.report.plots.canvas import image_format

        image_format(given.plot)
        check_choice("kind of plot", given.plot_kind or "fit", KINDS)
    else:
        _refuse(given, ("plot_kind",), "needs --plot")
    if given.report is not None:
        from truefit.model.reporting import check_report_name

        check_report_name(given.report)
    if given.output is not None:
        from truefit.sources.writers import table_format

        table_format(given.output)


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _settings(given: Namespace, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(given, name)) is not None}


def _refuse(given: Namespace, names: tuple[str, ...], why: str) -> None:
    """An option that would have no effect is an error, never ignored."""
    for name in _settings(given, names):
        raise OptionError(f"{_flag(name)} {why}.")


def _whole_or_word(text: str) -> Any:
    return int(text) if text.isdecimal() else text


def _number(text: str, flag: str, example: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise OptionError(f"Cannot read {text!r} as a number in {flag}. Write it as {example}.") from None


def _model_options(given: Namespace) -> dict[str, Any]:
    shared = _settings(given, ("interactions", "weights", "scheduler"))
    return shared | {"degree": _whole_or_word(given.degree)}


def _configured(option: str, given: Namespace, names: tuple[str, ...], **settings: Any) -> Any:
    """The solver or penalty named by `--option`, with the settings among `names` that were given."""
    if (plain := make(option, getattr(given, option))) is None:
        _refuse(given, names, f"needs {_flag(option)}")
        return None
    accepted = {field.name for field in fields(plain)} | {"factor"}
    _refuse(given, tuple(set(names) - accepted), f"does not apply to {getattr(given, option)}")
    settings = _settings(given, names) | settings | {"standardize": not given.no_standardize}
    if settings.get("start", "zeros") not in ("zeros", "random"):
        settings["start"] = [_number(text, "--start", "0,0.5") for text in settings["start"].split(",")]
    if pairs := [text.rpartition("=") for text in settings.pop("factor", ())]:
        settings["factors"] = {term: _number(value, "--factor", "age=0") for term, _, value in pairs}
    return make(option, getattr(given, option), **settings)


def _fit_one(given: Namespace, source: Source) -> "tf.Fit":
    solver = _configured("solver", given, _SOLVER_SETTINGS, seed=given.seed)
    penalty = _configured("penalty", given, _PENALTY_SETTINGS)
    if solver is penalty is None:
        _refuse(given, ("no_standardize",), "needs --solver or --penalty")
    cv = None
    if given.degree == "auto" or (penalty is not None and not penalty.is_fixed):
        settings = _settings(given, _FOLD_SETTINGS)
        cv = tf.CrossValidation(groups=settings.pop("fold_by", None), seed=given.seed, **settings)
    else:
        _refuse(given, _FOLD_SETTINGS, "needs --degree auto, or --penalty without --alpha")
    options = _model_options(given) | _settings(given, ("frequency", "vcov", "cluster", "lags"))
    return tf.fit(given.formula, source, solver=solver, penalty=penalty, cv=cv, **options)


def _fit_many(given: Namespace, source: Source) -> Any:
    _refuse(given, _FOR_ONE_MODEL, "is for a single model, so it cannot go with --by or --window")
    by = given.by[0] if given.by and len(given.by) == 1 else given.by
    if given.window is None:
        return tf.fit_groups(given.formula, source, by=by, **_model_options(given))
    window = _whole_or_word(given.window)
    return tf.fit_rolling(given.formula, source, window=window, by=by, **_model_options(given))


def _write_files(model: "tf.Fit", given: Namespace, source: Source) -> None:
    reading = _settings(given, ("scheduler",))
    if given.save is not None:
        model.save(given.save)
        note(f"Wrote {given.save}")
    if given.plot is not None:
        model.plot(source, given.plot_kind or "fit", path=given.plot, **reading)
        note(f"Wrote {given.plot}")
    if given.report is not None:
        model.report(source, given.report, **reading)
        note(f"Wrote {given.report}")


def _table(result: Any, given: Namespace) -> Any:
    if given.window is not None:
        return result.plain_table()
    if given.by:
        return result.plain_table(given.level)
    return coefficient_table(result.estimate, given.level)
