"""Plots that need no rows: the coefficients, and how a solver came to them."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogFormatter, MaxNLocator

from truefit.report.document import Table
from truefit.report.numbers import counted, significant
from truefit.report.plots.canvas import BLUE, COLOURS, GREY, RED, Axis, Legend, finish, literal, shown

_MOST_TERMS = 30
_MOST_PATHS = 200


def draw_coefficients(ax: Axes, table: Table) -> None:
    """Each estimate with its interval. Of many terms, the clearest; without intervals, the largest."""
    estimate, lower, upper = (np.asarray(table[name], float) for name in ("estimate", "lower", "upper"))
    has_intervals = bool(np.isfinite(lower).any())
    sizes = np.abs(np.asarray(table["t"], float) if has_intervals else estimate)
    kept = np.sort(np.argsort(-sizes, kind="stable")[:_MOST_TERMS])
    places, names = np.arange(len(kept)), [shown(table["term"][index], 36) for index in kept]
    ax.axvline(0, color=GREY, linewidth=1, linestyle="--")
    ax.hlines(places, lower[kept], upper[kept], color=BLUE, linewidth=2)
    ax.plot(estimate[kept], places, "o", color=BLUE, markersize=5)
    ax.set_yticks(places, names, fontsize=9 if len(kept) < 20 else 7.5, **literal(*names))
    ax.set_ylim(len(kept) - 0.4, -0.6)
    # Units can make one estimate dwarf the rest, so each is also given as a number.
    values = [significant(value, 3) for value in estimate[kept]]
    numbers = ax.secondary_yaxis("right")
    numbers.set_yticks(places, values, fontsize=8 if len(kept) < 20 else 7, color=GREY)
    numbers.tick_params(length=0)
    numbers.spines["right"].set_visible(False)
    title = "Coefficients with 95% intervals" if has_intervals else "Coefficients"
    label = "estimate"
    if len(kept) < len(estimate):
        label += f" (the {len(kept)} {'clearest' if has_intervals else 'largest'} of {len(estimate):,})"
    finish(ax, title, Axis(label), Axis(""))


def draw_loss(ax: Axes, title: str, history: np.ndarray, minimum: float | None) -> None:
    (line,) = ax.plot(history, color=BLUE, marker="o" if len(history) <= 40 else "", markersize=4)
    legend: Legend = [(line, f"loss, ending at {significant(history[-1])}")]
    if minimum is not None:
        floor = ax.axhline(minimum, color=RED, linewidth=1.2, linestyle="--")
        legend.append((floor, f"exact minimum, {significant(minimum)}"))
    if 0 < 30 * history.min() < history.max():
        ax.set_yscale("log")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    finish(ax, f"Loss during {title}", Axis("step"), Axis("loss"), legend)


def draw_descent(
    ax: Axes,
    title: str,
    names: Sequence[str],
    iterates: np.ndarray,
    optimum: np.ndarray,
    curvature: np.ndarray,
    minimum: float,
) -> None:
    """The path over the contours of C(θ) = minimum + ½ (θ - θ*)ᵀ H (θ - θ*).

    With H = LLᵀ the contours are θ* + r L⁻ᵀ (cos φ, sin φ), which stay smooth however narrow the valley.
    """
    scales = np.sqrt(np.where(curvature.diagonal() > 0, curvature.diagonal(), 1))
    values, vectors = np.linalg.eigh(curvature / np.outer(scales, scales))
    roots = np.sqrt(np.maximum(values, 1e-16))
    reach = float(np.linalg.norm((iterates - optimum) * scales @ vectors * roots, axis=1).max()) or 1.0
    radii = reach * np.array([0, 0.05, 0.12, 0.25, 0.4, 0.6, 0.8, 1, 1.3, 1.7, 2.2])
    angles = np.linspace(0, 2 * np.pi, 721)
    ellipse = vectors / roots @ np.array([np.cos(angles), np.sin(angles)]) / scales[:, None]
    x, y = optimum[:, None, None] + radii[:, None] * ellipse[:, None, :]
    # Contours are drawn by their number, so that the colours are evenly spread.
    rings = np.arange(len(radii), dtype=float)
    heights = np.broadcast_to(rings[:, None], x.shape)
    filled = ax.contourf(x, y, heights, rings, cmap="Blues_r", alpha=0.55)
    ax.contour(x, y, heights, rings[1:-1], colors="white", linewidths=0.7)
    bar = ax.figure.colorbar(filled, ax=ax, label="loss", fraction=0.04, pad=0.02)
    bar.set_ticks(rings.tolist(), labels=[significant(minimum + r * r / 2, 4) for r in radii])
    (path,) = ax.plot(
        *iterates.T, color=RED, marker="o", markersize=3 if len(iterates) < 99 else 1.5, linewidth=1.2
    )
    legend: Legend = [
        (path, counted(len(iterates) - 1, "step")),
        (ax.plot(*iterates[0], "s", color=RED, markersize=7)[0], "start"),
        (ax.plot(*optimum, "*", color="black", markersize=11)[0], "exact optimum"),
    ]
    low, high = np.minimum(iterates.min(0), optimum), np.maximum(iterates.max(0), optimum)
    margin = 0.35 * np.maximum(high - low, reach / scales)
    ax.set(xlim=(low[0] - margin[0], high[0] + margin[0]), ylim=(low[1] - margin[1], high[1] + margin[1]))
    finish(ax, f"Coefficients during {title}", Axis(names[0]), Axis(names[1]), legend)
    ax.grid(False)


def draw_cv(ax: Axes, table: Table, chosen: float) -> None:
    """The first column of `table` holds the candidates."""
    name = next(iter(table))
    x, mse, stderr = (np.asarray(table[column], float) for column in (name, "mse", "stderr"))
    mse = np.where(np.isfinite(mse), mse, np.nan)
    band = ax.fill_between(x, mse - stderr, mse + stderr, color=BLUE, alpha=0.18, linewidth=0)
    (line,) = ax.plot(x, mse, color=BLUE, marker="o", markersize=5 if len(x) < 30 else 2.5)
    legend: Legend = [
        (line, "held-out MSE"),
        (band, "± one standard error"),
        _mark_choice(ax, name, x, chosen),
    ]
    finite = mse[np.isfinite(mse)]
    if len(finite) and 0 < 10 * finite.min() < finite.max():
        ax.set_yscale("log")
        ax.yaxis.set_minor_formatter(LogFormatter())
        ax.set_ylim(bottom=finite.min() / 2)
    finish(ax, "Cross-validation", Axis(name), Axis("mean squared error"), legend)


def draw_path(ax: Axes, names: Sequence[str], alphas: np.ndarray, coef: np.ndarray, chosen: float) -> None:
    """A line for each column of `coef`; those that grow largest are coloured and named."""
    order = np.argsort(-np.abs(np.nan_to_num(coef)).max(axis=0), kind="stable")
    if len(rest := order[len(COLOURS) : _MOST_PATHS]):
        ax.plot(alphas, coef[:, rest], color="#bbbbbb", linewidth=0.7)
    legend: Legend = [
        (ax.plot(alphas, coef[:, index], color=colour, linewidth=1.6)[0], names[index])
        for index, colour in zip(order, COLOURS, strict=False)
    ]
    legend.append(_mark_choice(ax, "alpha", alphas, chosen))
    finish(ax, "Coefficients along the penalty path", Axis("alpha"), Axis("coefficient"), legend)


def _mark_choice(ax: Axes, name: str, candidates: np.ndarray, chosen: float) -> tuple:
    if name == "degree":
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    elif candidates.min() > 0:
        ax.set_xscale("log")
    return ax.axvline(chosen, color=GREY, linestyle="--"), f"chosen: {name} {significant(chosen, 4)}"
