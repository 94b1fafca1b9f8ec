"""Values as people read them, on the page and in the terminal."""

import math
import os
import re
from collections.abc import Callable, Hashable, Iterable
from numbers import Integral, Real
from typing import Any

Format = str | Callable[[Any], str]

MAX_Q_VALUE = 0.05
NO_DIFFERENCE = "No topic differs beyond chance"

# The first colors are safe for color blindness. Each later one is the farthest from those before it in OKLab,
# among colors that show on both a light and a dark background.
PALETTE = (
    "#2b6cb0", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#8459b8", "#999933",
    "#b0305c", "#00d3a1", "#6f642c", "#deb1ff", "#9b85f4", "#bcd343", "#ffa69b", "#90bc9b",
    "#0b7a00", "#7a85b1", "#43def4", "#007a6f", "#0090e9", "#a64300", "#59bc59", "#a66f6f",
    "#f47a64", "#ff85c8", "#bc4e9b", "#7a597a", "#bc906f", "#009bb1", "#d3c890", "#a6c8f4",
    "#d34e64", "#599000", "#b19bd3", "#a66f00", "#6f8559", "#00bcb1", "#596fde", "#d385e9",
)  # fmt: skip

_UNPRINTABLE = re.compile(r"[\s\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]+")


def format_line(value: Any, limit: int | None = None) -> str:
    """Text without line breaks or control characters, cut to `limit` characters."""
    text = _UNPRINTABLE.sub(" ", str(value)).strip()
    return text if limit is None or len(text) <= limit else text[: limit - 1].rstrip() + "…"


def shorten_labels(labels: Iterable[Any], limit: int) -> list[str]:
    """Labels of about `limit` characters. Where their starts are equal, they show where they differ."""
    texts = [format_line(label) for label in labels]
    shortened: list[str] = []
    for text in texts:
        label = format_line(text, limit)
        others = [other for other in texts if other != text and other.startswith(text[: 2 * limit // 3])]
        if others and len(text) > limit:
            common_length = max(len(os.path.commonprefix([text, other])) for other in others)  # noqa: RUF071
            word_start = text.rfind(" ", 0, common_length) + 1
            offset = word_start if common_length - word_start < limit // 3 else common_length - limit // 4
            label = format_line(text, limit // 3 + 1) + format_line(text[offset:], limit - limit // 3 - 1)
        shortened.append(f"{label} ({len(shortened) + 1})" if label in shortened else label)
    return shortened


def get_color(index: int) -> str:
    return PALETTE[index % len(PALETTE)]


def format_percent(share: float) -> str:
    """A share with two significant digits at least, since most topics are far below 1%."""
    if share <= 0:
        return "0%"
    if share < 1e-5:
        return "<0.001%"
    magnitude = math.floor(math.log10(float(f"{share:.2g}")))
    return f"{share:.{min(3, max(1, -1 - magnitude))}%}"


def format_cell(value: Any, form: Format | None = None) -> str:
    if value is None or str(value) in ("<NA>", "NaT") or (isinstance(value, Real) and value != value):
        return "–"
    if form is not None:
        return form.format(value) if isinstance(form, str) else form(value)
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Integral):
        return f"{value:,}" if abs(int(value)) >= 10_000 else str(value)  # years have no comma
    if isinstance(value, Real):
        number = float(value)
        return format_cell(round(number)) if 100 <= abs(number) < 1e15 else f"{number:.3g}"
    if isinstance(value, list | tuple):
        return ", ".join(map(format_line, value))
    return format_line(value)


def format_topic_label(topic: Hashable, words: str, limit: int = 30) -> str:
    """A topic's id and as many of its top words as fit."""
    if words in ("", topic):
        return format_line(topic, limit)
    first, *others = words.split(", ")
    label = f"{topic}: {first}"
    for word in others:
        if len(label) + len(word) + 2 > limit:
            break
        label += f", {word}"
    return format_line(label, limit)


TOPIC_FORMATS: dict[str, Format] = {
    **dict.fromkeys(
        ("share", "low", "high", "prevalence", "elsewhere", "probability", "proportion"), format_percent
    ),
    **dict.fromkeys(("recurrence", "r_hat", "coherence", "exclusivity"), "{:z.2f}"),
    # Rounded down, so that no disputed topic shows the threshold.
    "agreement": lambda value: f"{math.floor(100 * value + 1e-4) / 100:.2f}",
    **dict.fromkeys(("tokens", "documents"), "{:,.0f}"),
}
EFFECT_FORMATS: dict[str, Format] = {
    **dict.fromkeys(("estimate", "low", "high"), "{:+.2%}"),
    "q_value": lambda value: "<0.001" if value < 0.001 else f"{value:.3f}",
}
SUMMARY_FORMATS: dict[str, Format] = {
    **dict.fromkeys(
        ("mean", "low", "high"), lambda value: format_cell(value) if abs(value) >= 100 else f"{value:.4g}"
    ),
    **dict.fromkeys(("ess_bulk", "ess_tail"), "{:,.0f}"),
    "r_hat": "{:.3f}",
}
COMPARISON_FORMATS: dict[str, Format] = {
    **dict.fromkeys(("elpd", "se", "elpd_diff", "dse", "perplexity", "seconds"), "{:,.1f}"),
    "weight": "{:.2f}",
}
HEADINGS = {
    "aic": "AIC",
    "ess_bulk": "bulk ESS",
    "ess_tail": "tail ESS",
    "g2": "G²",
    "mcse": "MCSE",
    "p_value": "p-value",
    "q_value": "q-value",
    "r_hat": "R-hat",
    "replicated": "simulated",
    "top_words": "top terms",
}
