"""The arguments and options that several commands share."""

from typing import Annotated, Any

from typer import Argument, Option

MODEL, ERRORS, SOLVER, PENALTY, MANY, OUTPUT, READING = (
    *("Model", "Standard errors", "Gradient descent", "Penalty and cross-validation"),
    *("Many models", "Output", "Reading the file"),
)


def option(text: str, panel: str, *names: str, metavar: str | None = None) -> Any:
    return Option(*names, help=text, rich_help_panel=panel, metavar=metavar, show_default=False)


Files = Annotated[
    list[str],
    Argument(
        metavar="FILE...", help="CSV, TSV, text, gzip, xlsx, xls, ods or Parquet; - for standard input."
    ),
]
Formula = Annotated[str, Argument(metavar="FORMULA", help='Such as "price ~ area + district".')]
Interactions = Annotated[bool, option("Add products of the numeric predictors.", MODEL, "--interactions")]
Weights = Annotated[str | None, option("The column of weights.", MODEL, metavar="COLUMN")]
Seed = Annotated[int, option("The seed of anything random (0).", MODEL, metavar="N")]
Json = Annotated[bool, option("Print one JSON object.", OUTPUT, "--json")]
Plot = Annotated[str | None, option("Save a plot: .png, .svg or .pdf.", OUTPUT, metavar="FILE")]
Level = Annotated[float, option("The level of intervals (0.95).", OUTPUT, metavar="P")]
Output = Annotated[
    str | None,
    option("Write the table: .csv, .tsv, .xlsx or .parquet.", OUTPUT, "--output", "-o", metavar="FILE"),
]
Sheet = Annotated[str | None, option("The sheet of a workbook.", READING, metavar="NAME")]
Decimal = Annotated[str | None, option("The decimal mark: . or ,", READING, metavar="MARK")]
Delimiter = Annotated[
    str | None, option("What separates cells: a character, tab or space.", READING, metavar="MARK")
]
Encoding = Annotated[str | None, option("The encoding, such as cp1250.", READING, metavar="NAME")]
DayFirst = Annotated[bool | None, option("How to read 01/02/2024.", READING, "--dayfirst/--monthfirst")]

READING_NAMES = ("sheet", "decimal", "delimiter", "encoding", "dayfirst")
