"""What all plots share: axes to draw on, text that shows as typed, points, and saving."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps, dates, font_manager, rc_context, rcParams
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import AutoLocator

from truefit.errors import OptionError
from truefit.report.cloud import MOST_DOTS, Cloud
from truefit.report.document import harmless
from truefit.sources import write_atomically

# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#8c6d31")
BLUE, RED, GREY = COLOURS[0], COLOURS[1], "#666666"
_SIZE = (7.5, 5.0)
# Without a date inside, the same plot is the same file.
_METADATA: dict[str, dict[str, None]] = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}
_WIDE_FONTS = (
    "Noto Sans CJK",
    "Hiragino Sans",
    "Microsoft YaHei",
    "Malgun Gothic",
    "WenQuanYi",
    "Arial Unicode",
)

Legend = list[tuple[Artist, str]]


class Axis(NamedTuple):
    label: str
    is_time: bool = False  # values are days since 1970-01-01


def new_axes(size: tuple[float, float] = _SIZE) -> Axes:
    """Axes that need no display, and of which pyplot keeps no copy."""
    return Figure(size, layout="constrained").subplots()


@contextmanager
def drawing_on(ax: Axes | None, on_screen: bool) -> Iterator[Axes]:
    """`ax`, or new axes. Only those for the screen go through pyplot, and an error closes them again."""
    if ax is not None or not on_screen:
        yield ax or new_axes()
        return
    from matplotlib import pyplot

    figure, axes = pyplot.subplots(figsize=_SIZE, layout="constrained")
    try:
        yield axes
    except BaseException:
        pyplot.close(figure)
        raise


def image_format(path: str | os.PathLike[str]) -> str:
    if (suffix := Path(path).suffix.lower()[1:]) not in _METADATA:
        raise OptionError(f"Cannot save a plot as {os.fspath(path)!r}. End the name in .png, .svg or .pdf.")
    return suffix


def save(ax: Axes, path: str | os.PathLike[str]) -> None:
    kind, figure = image_format(path), ax.figure.figure
    with write_atomically(path) as temporary, rc_context({"svg.hashsalt": "truefit"}):
        figure.savefig(temporary, format=kind, dpi=150, metadata=_METADATA[kind])


def shown(text: str, most: int = 70) -> str:
    """A name, cut in the middle if it would crowd out the plot."""
    text = harmless(text)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def literal(*texts: str) -> dict[str, Any]:
    """Text properties under which $ is not mathematics, and East Asian names have a font if there is one."""
    families = list(rcParams["font.family"])
    if any(character > "\u2e7f" for text in texts for character in text):
        families += sorted(n for n in font_manager.get_font_names() if n.startswith(_WIDE_FONTS))
    return {"parse_math": False, "usetex": False, "fontfamily": families}


def finish(ax: Axes, title: str, x: Axis, y: Axis, legend: Sequence[tuple[Artist, str]] = ()) -> None:
    ax.set_title(shown(title), fontsize=11, **literal(title))
    for axis, (label, is_time) in ((ax.xaxis, x), (ax.yaxis, y)):
        axis.set_label_text(shown(label), **literal(label))
        if is_time:
            axis.axis_date()
            axis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=9))
            axis.set_major_formatter(dates.ConciseDateFormatter(locator))
    if isinstance(ticks := ax.xaxis.get_major_locator(), AutoLocator):
        labels = ax.xaxis.get_major_formatter().format_ticks(list(ticks()))
        if max(map(len, labels), default=0) > 4:  # matplotlib leaves room for four digits
            ticks.set_params(nbins=5)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color="#e8e8e8", linewidth=0.6)
    ax.set_axisbelow(True)
    if legend:
        # The labels go in afterwards, as matplotlib would drop one that starts with an underscore.
        box = ax.legend([artist for artist, _ in legend], ["-"] * len(legend), fontsize=8.5, loc="best")
        for text, (_, label) in zip(box.get_texts(), legend, strict=True):
            text.set(text=shown(label, 44), **literal(label))


def draw_clouds(ax: Axes, clouds: Sequence[Cloud]) -> None:
    """Dots in a colour for each cloud. Many points become a density, with dots where it is thin."""
    total = sum(cloud.total for cloud in clouds)
    if total <= MOST_DOTS:
        size, alpha = np.interp(total, (200, 1500, MOST_DOTS), (24, 11, 4)), 0.7 if total < 1000 else 0.45
        for cloud, colour in zip(clouds, COLOURS, strict=False):
            ax.scatter(cloud.x, cloud.y, s=size, color=colour, alpha=alpha, lw=0, rasterized=total > 3000)
        return
    cloud = reduce(Cloud.merge, clouds)
    x_edges, y_edges, cell = cloud.grid()
    shape = (len(y_edges) - 1, len(x_edges) - 1)
    counts = np.bincount(cell, cloud.count, shape[0] * shape[1])
    shades = ListedColormap(colormaps["Blues" if len(clouds) == 1 else "Greys"](np.linspace(0.3, 0.9, 64)))
    style: Mapping[str, Any] = {"cmap": shades, "norm": LogNorm(1, max(counts.max(), 10)), "rasterized": True}
    mesh = ax.pcolormesh(x_edges, y_edges, np.ma.masked_less(counts.reshape(shape), 2), **style)
    mesh.sticky_edges.x.clear()
    mesh.sticky_edges.y.clear()
    # A cell is too small to see unless it has neighbours, so those with few are also drawn as dots.
    filled = np.pad(counts.reshape(shape) > 0, 1)
    around = np.lib.stride_tricks.sliding_window_view(filled, (3, 3)).sum((2, 3)).ravel()[cell]
    thin = np.flatnonzero((around < 6) | (counts[cell] < 2))
    thin = thin[np.argsort(counts[cell[thin]])]
    sizes = np.where(around[thin] < 4, 12, 4)
    ax.scatter(cloud.x[thin], cloud.y[thin], s=sizes, c=counts[cell[thin]], linewidths=0, **style)
    alone = around == 1
    ax.scatter(cloud.x[alone], cloud.y[alone], s=12, color=shades(0.6), linewidths=0, rasterized=True)
    ax.figure.colorbar(mesh, ax=ax, label="rows per cell", fraction=0.04, pad=0.02)
