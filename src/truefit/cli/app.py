"""The commands and their options. Nothing heavy is imported until one of them runs."""

from types import SimpleNamespace
from typing import Annotated

import typer

import truefit
from truefit.cli import arguments as a
from truefit.cli.arguments import ERRORS, MANY, MODEL, OUTPUT, PENALTY, SOLVER, option

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"truefit {truefit.__version__}")
        raise typer.Exit


@app.callback()
def overview(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    """Linear regression, from a spreadsheet to an answer in one line.

    Try: truefit fit houses.xlsx "price ~ area" --plot fit.png
    """


@app.command()
def fit(
    files: a.Files,
    formula: a.Formula,
    degree: Annotated[
        str, option("Add powers up to N, or choose N by cross-validation.", MODEL, metavar="N|auto")
    ] = "1",
    interactions: a.Interactions = False,
    weights: a.Weights = None,
    frequency: Annotated[bool, option("The weights count repeated rows.", MODEL, "--frequency")] = False,
    seed: a.Seed = 0,
    json: a.Json = False,
    format: Annotated[str, option("text, markdown, latex or html.", OUTPUT, metavar="NAME")] = "text",
    level: a.Level = 0.95,
    plot: a.Plot = None,
    plot_kind: Annotated[
        str,
        option(
            "fit, residuals, qq, leverage, coefficients, loss, descent, cv or path.", OUTPUT, metavar="KIND"
        ),
    ] = "fit",
    report: Annotated[str | None, option("Save a report as one HTML page.", OUTPUT, metavar="FILE")] = None,
    save: Annotated[
        str | None, option("Save the model, for truefit predict.", OUTPUT, metavar="FILE")
    ] = None,
    output: a.Output = None,
    vcov: Annotated[
        str | None, option("HC0, HC1, HC2 or HC3, for unequal variance.", ERRORS, metavar="NAME")
    ] = None,
    cluster: Annotated[
        str | None, option("Cluster the errors by this column.", ERRORS, metavar="COLUMN")
    ] = None,
    lags: Annotated[int | None, option("Newey-West errors with this many lags.", ERRORS, metavar="N")] = None,
    solver: Annotated[str | None, option("gd, momentum, sgd or adam.", SOLVER, metavar="NAME")] = None,
    step: Annotated[float | None, option("The step size.", SOLVER, metavar="X")] = None,
    iterations: Annotated[
        int | None, option("Exactly this many steps or epochs.", SOLVER, metavar="N")
    ] = None,
    start: Annotated[
        str | None, option("zeros, random, or numbers such as 0,0.5.", SOLVER, metavar="START")
    ] = None,
    batch_size: Annotated[int | None, option("Rows a step, for sgd and adam.", SOLVER, metavar="N")] = None,
    schedule: Annotated[
        str | None, option("adaptive, constant, inverse or sqrt.", SOLVER, metavar="NAME")
    ] = None,
    standardize: Annotated[
        bool | None,
        option("Descend on, or penalise, standardised columns.", SOLVER, "--standardize/--no-standardize"),
    ] = None,
    penalty: Annotated[str | None, option("ridge, lasso or elastic-net.", PENALTY, metavar="NAME")] = None,
    alpha: Annotated[
        float | None, option("Its strength; else cross-validated.", PENALTY, metavar="X")
    ] = None,
    l1_ratio: Annotated[
        float | None, option("The elastic net's share of lasso.", PENALTY, metavar="X")
    ] = None,
    positive: Annotated[bool | None, option("Allow no negative slope.", PENALTY, "--positive")] = None,
    factor: Annotated[
        list[str] | None, option("Scale a term's penalty; 0 frees it. Repeatable.", PENALTY, metavar="TERM=X")
    ] = None,
    folds: Annotated[int | None, option("The number of folds (5).", PENALTY, metavar="N")] = None,
    fold_by: Annotated[
        str | None, option("Keep these groups whole in folds.", PENALTY, metavar="COLUMN")
    ] = None,
    ordered: Annotated[bool | None, option("Test only on later rows.", PENALTY, "--ordered")] = None,
    rule: Annotated[
        str | None, option("min, or 1se for the simplest good model.", PENALTY, metavar="RULE")
    ] = None,
    by: Annotated[
        list[str] | None, option("A model for each group. Repeatable.", MANY, metavar="COLUMN")
    ] = None,
    window: Annotated[
        str | None, option("A model for each window of rows.", MANY, metavar="N|expanding")
    ] = None,
    sheet: a.Sheet = None,
    decimal: a.Decimal = None,
    delimiter: a.Delimiter = None,
    encoding: a.Encoding = None,
    dayfirst: a.DayFirst = None,
    scheduler: Annotated[
        str | None, option("Fit on this Dask cluster.", a.READING, metavar="ADDRESS")
    ] = None,
) -> None:
    """Fit a model and print its summary."""
    given = SimpleNamespace(**locals())
    from truefit.cli import fitting

    fitting.run(given)


@app.command()
def predict(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A model saved with truefit fit --save.")],
    files: a.Files,
    output: a.Output = None,
    interval: Annotated[
        str | None, option("Add limits: prediction, or confidence for the mean.", OUTPUT, metavar="KIND")
    ] = None,
    level: a.Level = 0.95,
    weights: Annotated[
        str | None, option("The new rows' weights, for a prediction interval.", MODEL, metavar="COLUMN|X")
    ] = None,
    unseen: Annotated[str, option("An unknown category: error or missing.", MODEL, metavar="WHAT")] = "error",
    sheet: a.Sheet = None,
    decimal: a.Decimal = None,
    delimiter: a.Delimiter = None,
    encoding: a.Encoding = None,
    dayfirst: a.DayFirst = None,
) -> None:
    """Write every row of FILE with its prediction, and whether it lies outside the fitted range."""
    given = SimpleNamespace(**locals())
    from truefit.cli import predicting

    predicting.run(given)


@app.command()
def compare(
    files: a.Files,
    formula: a.Formula,
    degree: Annotated[int, option("Add powers up to N.", MODEL, metavar="N")] = 1,
    interactions: a.Interactions = False,
    weights: a.Weights = None,
    test_size: Annotated[float, option("The share of rows held out (0.2).", MODEL, metavar="P")] = 0.2,
    seed: a.Seed = 0,
    json: a.Json = False,
    plot: a.Plot = None,
    sheet: a.Sheet = None,
    decimal: a.Decimal = None,
    delimiter: a.Delimiter = None,
    encoding: a.Encoding = None,
    dayfirst: a.DayFirst = None,
) -> None:
    """Set each of our solvers beside scikit-learn, on the same rows and train/test split."""
    given = SimpleNamespace(**locals())
    from truefit.cli import comparing

    comparing.run(given)
