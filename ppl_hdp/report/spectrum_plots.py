"""Topics as bar charts over a small, ordered vocabulary, such as the channels of mutational signatures."""

import itertools
import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.ticker import MaxNLocator

from ppl_hdp.report.cells import get_color
from ppl_hdp.report.style import (
    BLACK,
    MUTED,
    SLATE,
    Size,
    build_topic_styles,
    escape_label,
    escape_labels,
    plot,
)

MAX_CHANNELS = 200
_SUBSTITUTION_COLORS = {
    "C>A": "#03bcee",
    "C>G": BLACK,
    "C>T": "#e32926",
    "T>A": "#cac9c9",
    "T>C": "#a1ce63",
    "T>G": "#ebc6c4",
}
_SUBSTITUTION_PATTERNS = (
    r"(?P<before>[ACGT])\W(?P<old>[CT])\W(?P<new>[ACGT])\W(?P<after>[ACGT])",  # A[C>A]G, and R's A.C.A.G
    r"(?P<before>[ACGT])(?P<old>[CT])(?P<after>[ACGT])>(?P=before)(?P<new>[ACGT])(?P=after)",  # ACG>AAG
    r"(?P<old>[CT])>(?P<new>[ACGT])[\W_](?P<before>[ACGT])(?P=old)(?P<after>[ACGT])",  # C>A:ACG
)
_INDEL = re.compile(r"(\d+):(Del|Ins):([CTRM]):(\d+)")
_DOUBLET = re.compile(r"[ACGT]{2}>[ACGT]{2}")
_HEADER_HEIGHT = 0.42  # relative to a panel's bars


class Channel(NamedTuple):
    term: str | None  # None if the vocabulary lacks it
    tick: str
    group: str = ""
    color: str = ""  # by default the topic's


def order_mutation_channels(terms: Iterable[str]) -> list[Channel] | None:
    """The customary order of substitution, indel or doublet channels; None for any other vocabulary."""
    terms = list(terms)
    if len(terms) > MAX_CHANNELS:
        return None
    for pattern in _SUBSTITUTION_PATTERNS:
        matches = [re.fullmatch(pattern, term.upper()) for term in terms]
        keys = [match.expand(r"\g<old>>\g<new>\g<before>\g<after>") if match else "" for match in matches]
        by_key = dict(zip(keys, terms, strict=True))
        if len(by_key) == len(terms) and all(key[:3] in _SUBSTITUTION_COLORS for key in keys):
            return [
                Channel(by_key.get(group + before + after), before + group[0] + after, group, color)
                for group, color in _SUBSTITUTION_COLORS.items()
                for before, after in itertools.product("ACGT", repeat=2)
            ]
    if all(map(_INDEL.fullmatch, terms)):
        return _group_channels(sorted(terms, key=_get_indel_key), ":")
    return _group_channels(sorted(terms), ">") if all(map(_DOUBLET.fullmatch, terms)) else None


def _get_indel_key(term: str) -> tuple[bool, bool, str, int, str, int]:
    length, kind, context, count = term.split(":")
    return length != "1", context == "M", kind, int(length), context, int(count)


def _group_channels(terms: list[str], separator: str) -> list[Channel]:
    channels = []
    for index, (group, members) in enumerate(itertools.groupby(terms, lambda t: t.rpartition(separator)[0])):
        channels += [
            Channel(term, term.rpartition(separator)[2], group, get_color(index)) for term in members
        ]
    return channels


def _get_spectrum_size(table: pd.DataFrame) -> Size:
    panel_height = 1.75 if "catalog" in table else 1.15
    return 10.0 if table["term"].nunique() > 16 else 5.2, 0.9 + panel_height * table["topic"].nunique()


@plot(size=_get_spectrum_size)
def plot_spectrum(table: pd.DataFrame, *, ax: Axes) -> None:
    """Draw each topic's probabilities with their intervals, one panel a topic, each on its own scale.

    Mutation channels get their customary order and colors. Other terms keep the table's order.

    Parameters
    ----------
    table : DataFrame
        topic, term, probability, low and high. With catalog, partner and cosine, the catalog's probabilities
        are mirrored below the topic's.
    ax : matplotlib.axes.Axes, optional
        Where to draw. It is returned.
    """
    terms = table["term"].astype(str).unique()
    channels = order_mutation_channels(terms) or [Channel(term, term) for term in terms]
    has_catalog = "catalog" in table
    panel_height = 1 + has_catalog + _HEADER_HEIGHT
    styles = build_topic_styles(table, 48)
    ticks: dict[float, str] = {}
    for index, (topic, rows) in enumerate(table.groupby("topic", sort=False)):
        baseline = -index * panel_height
        values = rows.set_axis(rows["term"].astype(str)).filter(["probability", "low", "high", "catalog"])
        values = values.reindex([channel.term for channel in channels])
        peak = values.max(axis=None) or 1
        values = values / peak
        colors = [channel.color or styles[topic].color for channel in channels]
        _draw_bars(ax, baseline, values["probability"].fillna(0), colors, 1)
        has_interval = (values["high"] > values["low"]).to_numpy()
        low, high = baseline + values.loc[has_interval, ["low", "high"]].to_numpy().T
        ax.vlines(np.flatnonzero(has_interval), low, high, color=SLATE, linewidth=0.9)
        ax.axhline(baseline, color=MUTED, linewidth=0.6)
        ax.text(-0.3, baseline + 1.06, styles[topic].label, fontsize=9.5, fontweight="bold")
        level = max(tick for tick in MaxNLocator(3, steps=[1, 2, 5]).tick_values(0, peak) if tick <= peak)
        ticks |= {baseline: "0%", baseline + level / peak: f"{100 * level:.3g}%"}
        if has_catalog:
            _draw_bars(ax, baseline, -values["catalog"].fillna(0), colors, 0.55)
            ticks[baseline - level / peak] = f"{100 * level:.3g}%"
            match = f"below: {escape_label(rows['partner'].iloc[0])}, cosine {rows['cosine'].iloc[0]:.3f}"
            ax.text(len(channels) - 0.7, baseline + 1.06, match, fontsize=9, ha="right")
    top = 1 + _HEADER_HEIGHT
    if channels[0].group:
        _draw_group_headers(ax, channels, top)
        top += 0.3
    ax.set_yticks(list(ticks), list(ticks.values()), fontsize=8)
    labels = escape_labels([channel.tick for channel in channels], 18) if not channels[0].group else None
    labels = labels or [channel.tick for channel in channels]
    is_crowded = sum(map(len, labels)) > (45 if len(channels) <= 16 else 110)
    font_size = min(9, max(4, 620 / len(channels)))
    ax.set_xticks(range(len(channels)), labels, rotation=90 * is_crowded, fontsize=font_size)
    ax.tick_params(axis="x", length=0)
    ax.spines[:].set_visible(False)
    ax.set(xlim=(-0.6, len(channels) - 0.4), ylim=(baseline - has_catalog - 0.02, top))


def _draw_bars(ax: Axes, baseline: float, heights: pd.Series, colors: list[str], alpha: float) -> None:
    """One collection, since hundreds of separate rectangles are slow to lay out."""
    bars = [
        [(x - 0.36, baseline), (x - 0.36, top), (x + 0.36, top), (x + 0.36, baseline)]
        for x, top in enumerate(baseline + heights)
    ]
    ax.add_collection(PolyCollection(bars, facecolors=colors, linewidths=0, alpha=alpha))


def _draw_group_headers(ax: Axes, channels: list[Channel], height: float) -> None:
    start = 0
    for (group, color), members in itertools.groupby(
        channels, lambda channel: (channel.group, channel.color)
    ):
        count = len(list(members))
        ax.plot([start - 0.4, start + count - 0.6], [height] * 2, color=color, lw=5, solid_capstyle="butt")
        label = group.replace(":", "\n" if count < 5 else " ")
        size = 9 if len(group) <= 3 else 6.5
        ax.annotate(
            label,
            (start + (count - 1) / 2, height),
            (0, 5),
            textcoords="offset points",
            ha="center",
            size=size,
        )
        start += count
