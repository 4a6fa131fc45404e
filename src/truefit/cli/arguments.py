"""The commands and their options. argparse reads them: typer would add a fifth to a small job's time."""

import argparse
from collections.abc import Callable, Sequence
from typing import Any

import truefit
from truefit.errors import suggest

READING_NAMES = ("sheet", "decimal", "delimiter", "encoding", "dayfirst")
_FILES = "CSV, TSV, text, gzip, xlsx, xls, ods or Parquet; - for standard input"

# add(flag, metavar, help, **settings). A flag with no metavar takes no value. Unless `settings` has a
# default, an option that is not given is None.
Add = Callable[..., None]


def _group(parser: argparse.ArgumentParser, title: str) -> Add:
    group = parser.add_argument_group(title)

    def add(flags: str, metavar: str | None, text: str, **settings: Any) -> None:
        takes = {"metavar": metavar} if metavar else {"action": "store_const", "const": True}
        group.add_argument(*flags.split(), help=text, **takes | settings)

    return add


def _model(parser: argparse.ArgumentParser, degree: str, degree_type: type) -> Add:
    parser.add_argument("files", metavar="FILE", nargs="+", help=_FILES)
    parser.add_argument("formula", metavar="FORMULA", help='such as "price ~ area + district"')
    add = _group(parser, "model")
    add("--degree", degree, "add each numeric predictor's powers up to this", type=degree_type, default="1")
    add("--interactions", None, "add products of the numeric predictors")
    add("--weights", "COLUMN", "the column of weights")
    add("--seed", "N", "the seed of anything random (0)", type=int, default=0)
    return add


def _shown(parser: argparse.ArgumentParser) -> Add:
    add = _group(parser, "output")
    add("--json", None, "print one JSON object")
    add("--plot", "FILE", "save a plot: .png, .svg or .pdf")
    return add


def _tabulated(add: Add) -> None:
    add("-o --output", "FILE", "write the table: .csv, .tsv, .xlsx or .parquet")
    add("--level", "P", "the level of intervals (0.95)", type=float, default=0.95)


def _reading(parser: argparse.ArgumentParser) -> Add:
    add = _group(parser, "reading the file")
    add("--sheet", "NAME", "the sheet of a workbook")
    add("--decimal", "MARK", "the decimal mark: . or ,")
    add("--delimiter", "MARK", "what separates cells: a character, tab or space")
    add("--encoding", "NAME", "the encoding, such as cp1250")
    add("--dayfirst", None, "01/02/2024 is in February")
    add("--monthfirst", None, "01/02/2024 is in January", dest="dayfirst", const=False)
    return add


def _fit(parser: argparse.ArgumentParser) -> None:
    """Fit a model and print its summary."""
    _model(parser, "N|auto", str)("--frequency", None, "the weights count repeated rows")
    add = _shown(parser)
    kinds = "fit, residuals, qq, leverage, coefficients, loss, descent, cv or path"
    add("--plot-kind", "KIND", kinds)
    add("--report", "FILE", "save a report as one HTML page")
    add("--save", "FILE", "save the model, for truefit predict")
    add("--format", "NAME", "of the summary: text, markdown, latex or html", default="text")
    _tabulated(add)

    add = _group(parser, "standard errors")
    add("--vcov", "NAME", "HC0, HC1, HC2 or HC3, for unequal variance")
    add("--cluster", "COLUMN", "cluster the errors by this column")
    add("--lags", "N", "Newey-West errors with this many lags", type=int)

    add = _group(parser, "gradient descent")
    add("--solver", "NAME", "gd, momentum, sgd or adam")
    add("--step", "X", "the step size; by default from the curvature", type=float)
    add("--iterations", "N", "exactly this many steps, or epochs", type=int)
    add("--start", "START", "zeros, random, or a number for each term, such as 0,0.5")
    add("--batch-size", "N", "rows a step, for sgd and adam", type=int)
    add("--schedule", "NAME", "adaptive, constant, inverse or sqrt, for sgd and adam")
    add("--no-standardize", None, "descend on, or penalise, the raw columns")

    add = _group(parser, "penalties and cross-validation")
    add("--penalty", "NAME", "ridge, lasso or elastic-net")
    add("--alpha", "X", "its strength; by default cross-validated", type=float)
    add("--l1-ratio", "X", "the elastic net's share of lasso (0.5)", type=float)
    add("--positive", None, "allow no negative slope")
    add("--factor", "TERM=X", "scale a term's penalty; 0 frees it (repeatable)", action="append")
    add("--folds", "N", "the number of folds (5)", type=int)
    add("--fold-by", "COLUMN", "keep each group of rows in one fold")
    add("--ordered", None, "test only on rows that come after the training rows")
    add("--rule", "RULE", "min, or 1se for the simplest model that is as good")

    add = _group(parser, "many models")
    add("--by", "COLUMN", "a model for each group (repeatable)", action="append")
    add("--window", "N|expanding", "a model for each window of rows")
    _reading(parser)("--scheduler", "ADDRESS", "read and fit on this Dask cluster")


def _predict(parser: argparse.ArgumentParser) -> None:
    """Write each row with its prediction, and whether it is outside the fitted range."""
    parser.add_argument("model", metavar="MODEL", help="a model saved with truefit fit --save")
    parser.add_argument("files", metavar="FILE", nargs="+", help=_FILES)
    _tabulated(add := _group(parser, "output"))
    add("--interval", "KIND", "add limits: prediction, or confidence for the mean")
    add("--weights", "COLUMN|X", "the new rows' weights, for a weighted fit's prediction interval")
    add("--unseen", "WHAT", "an unknown category is an error, or missing", default="error")
    _reading(parser)


def _compare(parser: argparse.ArgumentParser) -> None:
    """Set each solver beside scikit-learn, on the same rows and train/test split."""
    _model(parser, "N", int)("--test-size", "P", "the share of rows held out (0.2)", type=float, default=0.2)
    _shown(parser)
    _reading(parser)


_COMMANDS = {"fit": _fit, "predict": _predict, "compare": _compare}


def _overview() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "truefit",
        description="Linear regression, from a spreadsheet to an answer in one line.",
        epilog='Try: truefit fit houses.xlsx "price ~ area" --plot fit.png',
    )
    parser.add_argument("--version", action="version", version=f"truefit {truefit.__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, declare in _COMMANDS.items():
        commands.add_parser(name, help=declare.__doc__)
    return parser


def parse(arguments: Sequence[str]) -> tuple[str, argparse.Namespace]:
    """The command's name and its arguments. Exits after --help, or with status 2 after a mistake."""
    name, *rest = arguments or ["--help"]
    if name not in _COMMANDS:
        if name.startswith("-"):
            _overview().parse_args([name])
        _overview().error(f"Unknown command {name!r}. {suggest(name, _COMMANDS)}")
    positionals = "MODEL FILE..." if name == "predict" else "FILE... FORMULA"
    usage, declare = f"truefit {name} {positionals} [options]", _COMMANDS[name]
    parser = argparse.ArgumentParser(f"truefit {name}", usage, declare.__doc__, allow_abbrev=False)
    declare(parser)
    given, unknown = parser.parse_known_intermixed_args(rest)
    for flag in unknown:
        flags = (word.rstrip(",") for word in parser.format_help().split() if word.startswith("--"))
        parser.error(f"Unknown option {flag!r}. {suggest(flag.partition('=')[0], flags)}")
    if name != "predict" and "~" not in given.formula:
        parser.error(f'The formula comes last, in quotes, such as "price ~ area"; {given.formula!r} is none.')
    return name, given
