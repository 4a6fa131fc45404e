"""Plots of the rows: the fit itself, and the checks on its residuals."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from truefit.report.cloud import Cloud
from truefit.report.document import Table
from truefit.report.plots.canvas import BLUE, COLOURS, GREY, RED, Axis, Legend, draw_clouds, finish

Band = tuple[np.ndarray, np.ndarray]


class Curve(NamedTuple):
    label: str
    x: np.ndarray
    y: np.ndarray
    bands: Mapping[str, Band]  # by label, the narrowest first
    others: Mapping[str, np.ndarray]  # other predictors at the same x


def draw_curves(
    ax: Axes, title: str, x: Axis, y: Axis, clouds: Sequence[Cloud], curves: Sequence[Curve | None]
) -> None:
    """The rows of each level, with its curve unless it has no rows."""
    draw_clouds(ax, clouds)
    low, high = ax.get_ylim()
    legend: Legend = []
    shared: dict[str, tuple] = {}
    for curve, colour in zip(curves, COLOURS if len(curves) > 1 else [RED], strict=False):
        if curve is None:
            continue
        legend.append((ax.plot(curve.x, curve.y, color=colour, linewidth=2, zorder=3)[0], curve.label))
        for (label, band), alpha in zip(curve.bands.items(), (0.25, 0.09), strict=False):
            area = ax.fill_between(curve.x, *band, color=colour, alpha=alpha, linewidth=0, zorder=0.9)
            if sum(cloud.total for cloud in clouds) > 1000:  # the rows would hide the band
                ax.plot(curve.x, np.transpose(band), color=colour, linewidth=0.7, alpha=0.8, zorder=2.5)
            shared.setdefault(label, (area, label))
        for index, (label, values) in enumerate(curve.others.items()):
            (line,) = ax.plot(curve.x, values, color="black", dashes=(4, 3 + 3 * index), lw=1.3, zorder=4)
            shared.setdefault(label, (line, label))
    # A curve or band that runs away between the rows must not flatten them.
    bottom, top = ax.get_ylim()
    ax.set_ylim(max(bottom, low - (high - low) / 2), min(top, high + (high - low) / 2))
    finish(ax, title, x, y, legend + list(shared.values()))


def draw_observed(ax: Axes, title: str, y: Axis, cloud: Cloud, others: Mapping[str, Band]) -> None:
    """`others` holds the (fitted, observed) values of some rows under other predictors."""
    draw_clouds(ax, [cloud])
    legend: Legend = [(ax.plot(cloud.span, cloud.span, color=RED, linewidth=1.6)[0], "observed = fitted")]
    for (label, points), marker in zip(others.items(), "+x1234", strict=False):
        legend.append((ax.scatter(*points, s=18, marker=marker, color="black", linewidths=0.5), label))
    finish(ax, title, y._replace(label=f"fitted {y.label}"), y._replace(label=f"observed {y.label}"), legend)


def draw_residuals(ax: Axes, y: Axis, label: str, cloud: Cloud) -> None:
    draw_clouds(ax, [cloud])
    ax.axhline(0, color=GREY, linewidth=1, linestyle="--")
    legend: Legend = []
    if cloud.total >= 30:
        legend.append((ax.plot(*_local_means(cloud), color=RED, linewidth=1.8)[0], "local mean"))
    finish(ax, "Residuals against fitted values", y._replace(label=f"fitted {y.label}"), Axis(label), legend)


def _local_means(cloud: Cloud) -> Band:
    """The centroids of slices along x that hold about equally many rows."""
    order = np.argsort(cloud.x, kind="stable")
    x, y, count = cloud.x[order], cloud.y[order], cloud.count[order]
    # Rows with one x share a slice, or their order would show as a trend.
    before = (np.cumsum(count) - count)[np.searchsorted(x, x)]
    slices = np.unique(before * min(int(cloud.total**0.4), 20) // cloud.total, return_inverse=True)[1]
    sizes = np.bincount(slices, count)
    return np.bincount(slices, x * count) / sizes, np.bincount(slices, y * count) / sizes


def quantile_cloud(residuals: np.ndarray, count: np.ndarray | None) -> Cloud:
    """Standardised residuals for `draw_qq`, on a scale where a huge one leaves the rest their detail."""
    return Cloud.of(np.arcsinh(residuals), np.zeros(len(residuals)), count, cells=4096)


def draw_qq(ax: Axes, cloud: Cloud) -> None:
    """The i-th of n residuals stands against Φ⁻¹((i - ½) / n)."""
    from scipy.special import ndtri

    order = np.argsort(cloud.x)
    count, residuals = cloud.count[order], np.sinh(cloud.x[order])
    expected = ndtri((np.cumsum(count) - count / 2) / count.sum())
    ax.scatter(expected, residuals, s=20 if len(order) < 300 else 9, color=BLUE, alpha=0.7, linewidths=0)
    ends = expected[[0, -1]] if len(order) else []
    legend: Legend = [(ax.plot(ends, ends, color=RED, linewidth=1.4)[0], "normal errors")]
    finish(ax, "Normal Q-Q plot", Axis("normal quantile"), Axis("standardised residual"), legend)


def draw_leverage(ax: Axes, cloud: Cloud, rank: int, named: Table) -> None:
    """Cook's distance is D = r² h / (rank (1 - h)). The rows in `named` get their numbers."""
    draw_clouds(ax, [cloud])
    ax.axhline(0, color=GREY, linewidth=1, linestyle="--")
    right, (low, high) = ax.get_xlim()[1] * 1.04, ax.get_ylim()
    leverage = np.linspace(0, min(right, 1), 300)[1:]
    legend: Legend = []
    for distance, style in ((0.5, "--"), (1, "-")):
        bound = np.sqrt(distance * rank * (1 - leverage) / leverage)
        if bound[-1] < max(high, -low):
            lines = ax.plot(leverage, bound, leverage, -bound, color=RED, linewidth=1, linestyle=style)
            legend.append((lines[0], f"Cook's distance {distance}"))
    points = sorted(zip(named["standardized"], named["leverage"], named["row"], strict=True))
    heights: list[float] = []
    for y, x, row in points:
        side, shift = ("right", -0.012) if x > right / 2 else ("left", 0.012)
        heights.append(max(y, heights[-1] + 0.04 * (high - low)) if heights else y)  # so that none overlap
        ax.text(x + shift * right, heights[-1], f"row {row}", ha=side, va="center", fontsize=8)
    ax.set(xlim=(0, right), ylim=(low, high))
    ax.xaxis.set_major_locator(MaxNLocator(6))
    finish(ax, "Residuals against leverage", Axis("leverage"), Axis("standardised residual"), legend)
