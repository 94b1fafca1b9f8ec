"""The style that all plots share, and labels that stay text."""

import functools
import io
import re
import warnings
from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple

import matplotlib as mpl
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.rcsetup import cycler
from matplotlib.ticker import MaxNLocator

from ppl_hdp.report.cells import PALETTE, format_line, format_topic_label, get_color, shorten_labels

INK = "#1f2933"
MUTED = "#9aa5b1"
PALE = "#d5dbe1"
BLACK = "#010101"
SLATE = "#66717d"
ACCENT = PALETTE[0]
# Opacity instead of lightness, so that it suits a dark background too.
SEQUENTIAL = LinearSegmentedColormap.from_list("sequential", [("#3f8fd9", 0.04), ("#3f8fd9", 1.0)])

# The background is page.css's.
_DARK_COLORS = {
    "#ffffff": "#14181d",
    INK: "#dde3ea",
    PALE: "#3d4650",
    ACCENT: "#4d8fd6",
    BLACK: "#59636f",
    SLATE: "#c3cbd4",
}
_DARK_RULES = "".join(
    f'[style*="{name}: {light}"]{{{name}:{dark}!important}}'
    for light, dark in _DARK_COLORS.items()
    for name in ("fill", "stroke")
)

type Size = tuple[float, float]  # inches
type Box = tuple[float, float, float, float]  # left, bottom, width and height, as fractions of the figure

_STYLE: Any = {
    "axes.edgecolor": MUTED,
    "axes.labelcolor": INK,
    "axes.prop_cycle": cycler(color=PALETTE),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "axes.titleweight": "bold",
    "axes.titley": 1.0,  # automatic positioning would measure every tick
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "font.family": "sans-serif",
    "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"],
    "font.size": 10,
    "legend.fontsize": 9,
    "legend.frameon": False,
    "lines.linewidth": 1.4,
    "svg.fonttype": "none",  # the browser draws the text, so every script that it knows works
    "svg.hashsalt": "ppl-hdp",
    "text.color": INK,
    "text.parse_math": True,  # `escape_label` escapes for this setting
    "text.usetex": False,
    "xtick.color": MUTED,
    "xtick.labelcolor": INK,
    "ytick.color": MUTED,
    "ytick.labelcolor": INK,
}


class TopicStyle(NamedTuple):
    label: str
    color: str
    is_agreed: bool = True

    @property
    def facecolor(self) -> str:
        """A topic on which the chains disagree is hollow."""
        return self.color if self.is_agreed else "white"


def plot(size: Size | Callable[[Any], Size] = (5.2, 3.3), box: Box | None = None) -> Callable[..., Any]:
    """Turn `draw(table, ..., ax=ax)` into a styled plot that returns its axes, created if need be.

    `size` can be a function of the table. A `box` fixes the axes' position in a report: such plots line up,
    and draw in half the time.
    """
    get_size = size if callable(size) else lambda _: size

    def decorate(draw: Callable[..., None]) -> Callable[..., Axes]:
        @functools.wraps(draw)
        def styled(*arguments: Any, ax: Axes | None = None, **options: Any) -> Axes:
            with mpl.rc_context(_STYLE):
                if ax is None:
                    import matplotlib.pyplot as plt

                    table = arguments[0] if arguments else options[draw.__code__.co_varnames[0]]
                    ax = plt.figure(figsize=get_size(table), layout="constrained").add_subplot()
                draw(*arguments, ax=ax, **options)
            return ax

        vars(styled).update(get_size=get_size, box=box)
        return styled

    return decorate


def escape_label(label: Any, limit: int = 40) -> str:
    """A user's label, escaped so that matplotlib shows it verbatim."""
    text = format_line(label, limit).replace("$", r"\$")
    # Legends leave out a label that starts with an underscore.
    return "\N{ZERO WIDTH SPACE}" + text if text.startswith("_") else text


def escape_labels(labels: Iterable[Any], limit: int = 24) -> list[str]:
    """Escaped labels that stay distinct when they are shortened."""
    return [escape_label(label, 2 * limit) for label in shorten_labels(labels, limit)]


def build_topic_styles(table: pd.DataFrame, limit: int = 32) -> dict[Hashable, TopicStyle]:
    """By topic: the index, or the column `topic`. Reads label or top_words, [color, reproducible, filler]."""
    rows = table.drop_duplicates("topic").set_index("topic") if "topic" in table else table
    styles = {}
    for index, (topic, row) in enumerate(zip(rows.index, rows.to_dict("records"), strict=True)):
        is_agreed = row.get("reproducible", True)
        suffix = " (disputed)" if not is_agreed else " (filler)" if row.get("filler") else ""
        label = format_topic_label(
            topic, row.get("label") or row.get("top_words", ""), limit - len(suffix) // 2
        )
        color = row.get("color") or get_color(index)
        styles[topic] = TopicStyle(escape_label(label, limit) + suffix, color, is_agreed)
    return styles


def set_percent_ticks(axis: Axis) -> None:
    axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(lambda share, _: f"{100 * share:.4g}%")


def add_legend(ax: Axes, **options: Any) -> None:
    ax.legend(**{"handlelength": 1.2, "columnspacing": 1.0, "handletextpad": 0.5, **options})


def render_svg(draw: Any, table: Any, size: Size | None, options: dict[str, Any]) -> tuple[str, Axes]:
    """A plot as SVG that follows its page's color scheme, and its axes. No window system is used."""
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(figsize=size or draw.get_size(table), layout="constrained")
        ax = draw(table, ax=figure.add_axes(draw.box) if draw.box else figure.add_subplot(), **options)
        if not draw.box:
            ConstrainedLayoutEngine().execute(figure)
        figure.set_layout_engine(None)  # or saving would draw everything twice
        svg = io.StringIO()
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    dark_style = f"@media (prefers-color-scheme:dark){{{_DARK_RULES}}}</style>"
    text = re.sub(r'<path d="[^"]*', _shorten_path, svg.getvalue())
    return text.replace("</style>", dark_style, 1), ax


def _shorten_path(match: re.Match[str]) -> str:
    """Hundredths of a point are enough, and take half the space."""
    return re.sub(r"(?<=\.\d\d)\d+", "", match[0]).replace(" \n", "")
