"""The package's structure: no import cycle, no large directory and no undeclared library."""

import graphlib
import re
import sys
import tomllib
from collections import Counter
from importlib.metadata import packages_distributions
from pathlib import Path

import grimp
import pytest

ROOT = Path(__file__).parents[1]
MAX_MODULES_PER_DIRECTORY = 20


@pytest.fixture(scope="module")
def imports():
    """What each module imports, inside functions and under TYPE_CHECKING too."""
    graph = grimp.build_graph("ppl_hdp", include_external_packages=True, cache_dir=None)
    return {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}


def test_no_modules_form_an_import_cycle(imports):
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(imports) > 100


def test_no_directory_has_too_many_modules():
    counts = Counter(path.parent for path in (ROOT / "ppl_hdp").rglob("*.py") if path.stem != "__init__")
    assert [directory for directory, count in counts.items() if count > MAX_MODULES_PER_DIRECTORY] == []


def test_every_imported_library_is_declared(imports):
    def normalize_name(requirement):
        return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-")

    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    groups = [project["dependencies"], *project["optional-dependencies"].values()]
    declared = {normalize_name(requirement) for group in groups for requirement in group}
    distributions = packages_distributions()
    libraries = {module.partition(".")[0] for module in imports} - {"ppl_hdp", *sys.stdlib_module_names}
    undeclared = [
        library
        for library in libraries
        if declared.isdisjoint(map(normalize_name, distributions.get(library, [library])))
    ]
    assert undeclared == []
