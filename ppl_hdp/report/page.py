"""One offline HTML page: a verdict, headline facts, and sections of tables and charts."""

import functools
import itertools
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ppl_hdp.files import PathLike
from ppl_hdp.report.blocks import Block, Chart, Facts, Table, Text
from ppl_hdp.report.cells import format_cell
from ppl_hdp.report.files import write_text

__all__ = ["Chart", "Facts", "Page", "Section", "Table", "Text", "Verdict"]


@dataclass(frozen=True)
class Verdict:
    word: str
    sentences: Sequence[str]


@dataclass(frozen=True)
class Section:
    title: str
    lead: str = ""
    blocks: Sequence[Block] = ()
    definitions: Mapping[str, str] = field(default_factory=dict)

    def group_blocks(self) -> list[tuple[str, list[Block]]]:
        """The blocks by kind, so that charts that follow each other share a grid."""
        return [(kind, list(run)) for kind, run in itertools.groupby(self.blocks, lambda block: block.kind)]


@dataclass(frozen=True)
class Page:
    title: str
    subtitle: str = ""
    verdict: Verdict | None = None
    facts: Mapping[str, Any] = field(default_factory=dict)
    sections: Sequence[Section] = ()

    def fragment(self) -> str:
        """The page for a notebook cell: no script, and styles that affect nothing around it."""
        return self._render("content.html", interactive=False)

    def write(self, path: PathLike) -> Path:
        return write_text(self._render("page.html", interactive=True), path)

    def _render(self, template: str, interactive: bool) -> str:
        anchors = list(map(_create_slug_factory(), [section.title for section in self.sections]))
        context = {"anchors": anchors, "create_file_name": _create_slug_factory(), "interactive": interactive}
        return _load_templates().get_template(template).render(page=self, **context)


def _create_slug_factory() -> Callable[[str], str]:
    """A function from a title to a lowercase name that it has not returned before."""
    counts: Counter[str] = Counter()

    def create_slug(title: str) -> str:
        slug = "-".join(dict.fromkeys(re.findall(r"[^\W_]+", title.lower()))) or "table"
        counts[slug] += 1
        return slug if counts[slug] == 1 else f"{slug}_{counts[slug]}"

    return create_slug


@functools.cache
def _load_templates() -> Any:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("ppl_hdp.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["cell"] = format_cell
    return environment
