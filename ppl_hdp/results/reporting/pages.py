"""The report of any posterior, and its short form for a notebook. A section appears if its data exist."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pandas as pd

from ppl_hdp.posterior.alignment import MAJOR_SHARE
from ppl_hdp.report import fit_sections as sections
from ppl_hdp.report.choquet_sections import (
    build_geometry_section,
    build_intervals_section,
    build_size_section,
)
from ppl_hdp.report.page import Facts, Page, Section, Table, Text, Verdict
from ppl_hdp.results.reporting import covariates, spectra, tables
from ppl_hdp.results.reporting.ancestry import build_ancestry_sections
from ppl_hdp.results.reporting.document_fit import build_document_fit_section
from ppl_hdp.results.reporting.topics import (
    build_fine_topics_section,
    build_similarity_section,
    build_topics_section,
)
from ppl_hdp.results.tables import PosteriorTables

_MIN_QUANTILE_TOPICS = 16  # fewer are all visible in the first table
_MAX_PROFILE_TERMS = 30
_MAX_PROFILES = 12


def build_report(
    posterior: PosteriorTables, by: str | list[str] | None, title: str | None, catalog: Any = None
) -> Page:
    columns = tables.validate_columns(posterior.corpus, by)
    topics = tables.build_topics(posterior)
    page = _build_page(posterior, topics, list(_build_sections(posterior, topics, columns, catalog)))
    return page if title is None else replace(page, title=title)


def build_notebook_page(posterior: PosteriorTables) -> Page:
    topics = tables.build_topics(posterior)
    table = sections.build_topics_table(topics, tables.get_noun(posterior))
    return replace(_build_page(posterior, topics, [Section("", "", [table])]), title="")


def _build_sections(
    posterior: PosteriorTables, topics: pd.DataFrame, columns: list[str], catalog: Any
) -> Iterator[Section]:
    own_tables = posterior._build_own_tables()
    if "path" in own_tables:
        yield build_size_section(own_tables["path"])
    if posterior.corpus.loci is None:
        yield build_topics_section(posterior, topics)
        yield from _build_plot_sections(posterior, columns, catalog)
    else:
        yield from build_ancestry_sections(posterior, columns)
    if "intervals" in own_tables:
        yield build_intervals_section(own_tables["intervals"])
    if posterior.corpus.loci is None:
        if section := build_fine_topics_section(posterior):
            yield section
        fine = posterior._get_fine_topics() or posterior
        if len(fine.shares) >= _MIN_QUANTILE_TOPICS and tables.get_noun(fine) == "topic":
            yield sections.build_quantiles_section(fine.quantile_summary())
    if posterior.num_chains:
        yield sections.build_chains_section(posterior.diagnose().summary, posterior.diagnose().series)
    if posterior.has_documents and posterior.counts_terms:
        yield sections.build_checks_section(posterior.predictive_checks())
        if posterior.corpus.loci is None:
            yield build_document_fit_section(posterior)
    settings = {name.replace("_", " "): value for name, value in posterior.describe().items()}
    settings["seed"] = str(settings["seed"])
    yield Section("Settings", "", [Facts(settings), *map(Text, posterior.corpus.notes)])


def _build_plot_sections(posterior: PosteriorTables, columns: list[str], catalog: Any) -> Iterator[Section]:
    is_mutations = spectra.has_mutation_channels(posterior)
    if catalog is not None:
        yield spectra.build_matches_section(posterior, catalog)
    is_small = 1 < len(posterior._terms) <= _MAX_PROFILE_TERMS and len(posterior._ids) <= _MAX_PROFILES
    if is_mutations or is_small:
        yield spectra.build_spectra_section(posterior, catalog)
    if posterior.has_documents:
        groups = tables.build_document_groups(posterior.corpus, columns[0]) if columns else None
        if is_mutations:
            yield spectra.build_exposures_section(posterior, groups)
        elif tables.do_few_topics_dominate(posterior):
            proportions = tables.build_largest_proportions(posterior)
            labels = tables.label_documents(posterior.corpus)
            yield sections.build_documents_section(
                proportions.set_axis(labels), groups, tables.get_noun(posterior)
            )
    for name in columns:
        yield _link_topics(posterior, covariates.build_column_section(posterior, name, name == columns[0]))
    if posterior.has_documents and posterior.counts_terms and tables.get_noun(posterior) == "component":
        yield build_geometry_section(tables.build_simplex(posterior), tables.build_scree(posterior))
    elif len(tables.select_notable(posterior)) > 3:
        yield build_similarity_section(posterior)


def _link_topics(posterior: PosteriorTables, section: Section) -> Section:
    """Give the topics in the section's tables the first table's labels and colors, and links to it."""
    noun = tables.get_noun(posterior)
    blocks = list(section.blocks)
    for index, block in enumerate(blocks):
        if isinstance(block, Table) and {"topic", "top_words"} <= set(block.frame):
            labeled = tables.join_labels(posterior, block.frame)
            frame = block.frame.assign(top_words=labeled["label"]).rename(
                columns={"topic": noun, "top_words": "label"}
            )
            blocks[index] = replace(block, frame=frame, links={noun: noun}, colors=labeled["color"].tolist())
    return replace(section, blocks=blocks)


def _build_page(posterior: PosteriorTables, topics: pd.DataFrame, page_sections: list[Section]) -> Page:
    headline = posterior._build_headline()
    description = posterior.describe()
    sizes = {name: f"{description[name]:,}" for name in ("documents", "terms", "tokens")}
    if (genotypes := posterior.corpus.genotypes) is not None:
        sizes = {
            "samples": sizes["documents"],
            "loci": f"{genotypes.locus_count:,}",
            "alleles": sizes["terms"],
        }
    elif spectra.has_mutation_channels(posterior):
        sizes = dict(zip(("samples", "channels", "mutations"), sizes.values(), strict=True))
    sentences = [*headline.sentences, *tables.build_reading_notes(posterior)]
    verdict = Verdict(headline.verdict, [text[0].upper() + text[1:] for text in sentences if text])
    facts = {**_count_topics(posterior, topics), **sizes, **headline.facts}
    return Page(headline.title, headline.subtitle, verdict, facts, page_sections)


def _count_topics(posterior: PosteriorTables, topics: pd.DataFrame) -> dict[str, str]:
    """Counts of the first table's rows, each a subset of the one before, as the verdict has them."""
    noun = tables.get_noun(posterior)
    counts = {f"{noun}s": f"{len(topics):,}"}
    if noun == "topic" and topics["share"].min() < MAJOR_SHARE:
        topics = topics[topics["share"] >= MAJOR_SHARE]
        noun = "major topic"
        counts[f"major topics ({MAJOR_SHARE:.1%} of tokens or more)"] = f"{len(topics):,}"
    if "reproducible" in topics:
        counts[f"{noun}s that the chains agree on"] = f"{topics['reproducible'].sum():,} of {len(topics):,}"
    if (fine := posterior._get_fine_topics()) is not None:
        major_count = (fine.shares >= MAJOR_SHARE).sum()
        counts[f"fine topics (major: {MAJOR_SHARE:.1%} or more)"] = f"{len(fine.shares):,} ({major_count:,})"
    return counts
