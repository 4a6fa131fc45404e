"""The report: one HTML page that holds its own styles and pictures."""

import base64
import io
from collections.abc import Mapping, Sequence
from importlib.resources import files

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup
from matplotlib.axes import Axes

from truefit.report.document import Piece, harmless
from truefit.report.findings import Finding
from truefit.report.rendering import render

_CAPTIONS = {
    "fit": "The data and the fit.",
    "coefficients": "Each is in its own units. An interval that crosses zero leaves the sign open.",
    "residuals": "A good fit leaves an even band around zero, with no curve or funnel.",
    "qq": "Normal errors follow the line. Ends that turn away from it are heavy or skewed tails.",
    "leverage": "A row far to the right and far from zero pulls the fit towards itself.",
    "loss": "The loss after each step of the descent.",
    "descent": "The steps of the descent, over contours of equal loss.",
    "cv": "The error on rows that were held out, for each candidate.",
    "path": "A stronger penalty shrinks the coefficients towards zero.",
}


def page(
    title: str,
    summary: Sequence[Piece],
    findings: Sequence[Finding],
    verdict: str,
    plots: Mapping[str, Axes],
    tables: Mapping[str, Sequence[Piece]],
) -> str:
    """`verdict` says what was checked. `plots` are by kind, and `tables` by heading."""

    def finalize(value: object) -> object:
        return value if isinstance(value, Markup) else harmless(str(value))

    environment = Environment(autoescape=True, undefined=StrictUndefined, finalize=finalize, trim_blocks=True)
    template = environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))
    return template.render(
        title=title,
        facts=Markup(render(summary[:1], "html")),
        summary=Markup(render(summary[1:], "html")),
        findings=findings,
        verdict=verdict,
        plots=[(kind, _encoded(ax), _CAPTIONS[kind]) for kind, ax in plots.items()],
        tables={heading: Markup(render(pieces, "html")) for heading, pieces in tables.items()},
    )


def _encoded(ax: Axes) -> str:
    """A PNG, whose size does not grow with the rows."""
    image = io.BytesIO()
    ax.figure.figure.savefig(image, format="png", dpi=130, metadata={"Software": None})
    return base64.b64encode(image.getvalue()).decode()
