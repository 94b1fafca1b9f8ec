"""The blocks that make up a section of a page."""

import base64
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd

from ppl_hdp.report.cells import Format, format_cell
from ppl_hdp.report.files import flatten_index, format_table

_MAX_NARROW_WIDTH = 6.5  # inches


@dataclass(frozen=True)
class Text:
    text: str
    kind = "text"


@dataclass(frozen=True)
class Facts:
    """Named values, as a definition list."""

    values: Mapping[str, Any]
    kind = "facts"


class Entry(NamedTuple):
    """An item of a list that opens under a table's row."""

    text: str
    note: str = ""
    target: str = ""  # the id of the row that `text` links to
    excerpt: str = ""
    continuation: str = ""  # of the excerpt, shown on request


class EntryList(NamedTuple):
    title: str
    entries: Sequence[Entry]
    kind: str = "terms"  # a search also reads lists of "terms"


class Cell(NamedTuple):
    text: str
    order: float | None = None  # the sort key in a column of numbers
    note: str = ""  # an interval beside a number, or a second line under text
    bar: tuple[float, float, float] | None = None  # value, lower and upper bound, in percent of the largest
    target: str = ""
    badges: Sequence[str] = ()


class Column(NamedTuple):
    heading: str
    cells: list[Cell]


@dataclass(frozen=True)
class Table:
    """A sortable table that shows `visible` rows at first and holds at most `limit`."""

    frame: pd.DataFrame
    caption: str = ""
    formats: Mapping[str, Format] = field(default_factory=dict)
    search: bool = False
    visible: int = 15
    limit: int = 1000
    intervals: Mapping[str, tuple[str, str]] = field(default_factory=dict)  # a column's two bound columns
    bars: bool = True
    headings: Mapping[str, str] = field(default_factory=dict)
    second_lines: Mapping[str, str] = field(default_factory=dict)  # the column shown under a column
    badges: Mapping[str, Sequence[str]] = field(default_factory=dict)  # Boolean columns shown in a column
    links: Mapping[str, str] = field(default_factory=dict)  # the `anchor` of the table that a column indexes
    anchor: str = ""  # a row's id is "ANCHOR-INDEX"
    details: Mapping[Hashable, Sequence[EntryList]] = field(default_factory=dict)  # by the frame's index
    colors: Sequence[str] = ()
    muted: Sequence[bool] = ()
    hide_muted: str = ""  # the label of a checkbox that hides the `muted` rows
    kind = "table"
    name = ""

    def build_columns(self, row_count: int) -> list[Column]:
        frame = flatten_index(self.frame.head(row_count))
        embedded = set(self.second_lines.values()).union(*self.intervals.values(), *self.badges.values())
        return [
            Column(
                self.headings.get(name, str(name).replace("_", " ")), self._build_cells(name, values, frame)
            )
            for name, values in frame.items()
            if name not in embedded
        ]

    def encode_csv(self) -> str:
        return _encode_csv(self.frame.head(self.limit))

    def _build_cells(self, name: str, column: pd.Series, frame: pd.DataFrame) -> list[Cell]:
        def format_column(values: pd.Series) -> list[str]:
            return [format_cell(value, self.formats.get(name)) for value in values.tolist()]

        fields: dict[str, list[Any]] = {"text": format_column(column)}
        if column.dtype.kind in "iuf":
            fields["order"] = column.astype(float).tolist()
        if name in self.intervals:
            low, high = (frame[bound] for bound in self.intervals[name])
            fields["note"] = list(
                map("{} to {}".format, format_column(low), format_column(high), strict=True)
            )
            if self.bars:
                scale = 100 / (max(high.max(), column.max()) or 1)
                fields["bar"] = list(zip(scale * column, scale * low, scale * high, strict=True))
        if name in self.second_lines:
            fields["note"] = format_column(frame[self.second_lines[name]])
        if name in self.links:
            fields["target"] = [f"{self.links[name]}-{value}" if pd.notna(value) else "" for value in column]
        if badges := self.badges.get(name):
            rows = frame[list(badges)].to_dict("records")
            fields["badges"] = [[badge for badge in badges if row[badge]] for row in rows]
        return [Cell(**dict(zip(fields, row, strict=True))) for row in zip(*fields.values(), strict=True)]


class Hotspot(NamedTuple):
    """A point of a chart that has a tooltip and links to a table's row."""

    x: float
    y: float
    label: str
    target: str


class Image(NamedTuple):
    source: str
    title: str
    hotspots: list[Hotspot]  # in percent from the top left


class Chart:
    """A plot of a table, with the table to download."""

    kind = "chart"

    def __init__(
        self,
        draw: Callable[..., Any],
        table: Any,
        caption: str = "",
        *,
        size: tuple[float, float] | None = None,
        hotspots: Sequence[Hotspot] = (),
        **options: Any,
    ) -> None:
        self.draw = draw
        self.table = table
        self.caption = caption
        self.size = size or vars(draw)["get_size"](table)
        self.hotspots = hotspots
        self.options = options
        self.name = f"{draw.__name__.removeprefix('plot_')} {options.get('quantity', '')}"
        self.is_wide = self.size[0] > _MAX_NARROW_WIDTH

    def render_image(self) -> Image:
        from ppl_hdp.report.style import render_svg

        svg, ax = render_svg(self.draw, self.table, self.size, self.options)
        to_figure = ax.transData + ax.figure.transFigure.inverted()
        hotspots = []
        for hotspot in self.hotspots:
            x, y = to_figure.transform((hotspot.x, hotspot.y))
            hotspots.append(hotspot._replace(x=100 * x, y=100 - 100 * y))
        return Image(
            _encode_data_url("image/svg+xml", svg), ax.get_title("left").replace(r"\$", "$"), hotspots
        )

    def encode_csv(self) -> str:
        return _encode_csv(self.table) if isinstance(self.table, pd.DataFrame) else ""


type Block = Text | Facts | Table | Chart


def _encode_csv(table: pd.DataFrame) -> str:
    return _encode_data_url("text/csv", format_table(table, "csv", "%.8g"))


def _encode_data_url(media_type: str, text: str) -> str:
    return (
        f"data:{media_type};charset=utf-8;base64," + base64.b64encode(text.encode(errors="replace")).decode()
    )
