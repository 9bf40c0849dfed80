"""Line plots for reports and experiments."""

import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import matplotlib
from matplotlib.figure import Figure
from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Axis:
    label: str
    ticks: Sequence[float] = ()
    warp: Callable[[ArrayLike], ArrayLike] = lambda values: values
    """From values to places along the axis."""


def line_plot(
    lines: Mapping[str, tuple[ArrayLike, ArrayLike]],
    x: Axis,
    y: Axis,
    form: str,
    *,
    diagonal: bool = False,
    dots: bool = True,
) -> bytes:
    """A PNG or SVG file."""
    with matplotlib.rc_context({"text.parse_math": False, "svg.hashsalt": "ulimi"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # a model's name may be in any script
        figure = Figure((4.8, 3.7), layout="constrained")
        axes = figure.subplots()
        drawn = [axes.plot(x.warp(xs), y.warp(ys), marker="o" * dots, markersize=4)[0] for xs, ys in lines.values()]
        if diagonal:
            axes.axline((0, 0), slope=1, color="0.6", linestyle=":")
        for axis, side, limit in ((x, axes.xaxis, axes.set_xlim), (y, axes.yaxis, axes.set_ylim)):
            side.set_label_text(axis.label)
            if axis.ticks:
                side.set_ticks(axis.warp(axis.ticks), [f"{tick:g}" for tick in axis.ticks])
                low, high = side.get_ticklocs()[[0, -1]]
                limit(low - 0.04 * (high - low) - 1e-3, high + 0.04 * (high - low) + 1e-3)
        axes.grid(alpha=0.3)
        axes.spines[["top", "right"]].set_visible(False)
        if len(lines) > 1:
            axes.legend(drawn, [name[-40:] for name in lines], fontsize="small")
        figure.savefig(image := io.BytesIO(), format=form, dpi=130, metadata={"Date": None} if form == "svg" else None)
    return image.getvalue()
