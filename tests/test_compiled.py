import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import ppl_hdp

PROGRAM = """
from ppl_hdp.numerics.compiled import compile_cached

@compile_cached
def double(number):
    return 2 * number

print(double(21))
"""


def run_python(arguments, directory):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(directory / "cache")}
    process = subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True)
    assert process.stdout == "42\n", process.stderr
    return process.stderr


@pytest.fixture
def script(tmp_path):
    (tmp_path / "script.py").write_text(PROGRAM)
    return tmp_path / "script.py"


def test_only_the_first_run_says_that_it_is_compiling(script):
    assert "compiling kernels for this machine" in run_python([script], script.parent)
    assert run_python([script], script.parent) == ""


def test_a_kernel_without_a_cache_directory_runs_and_names_the_variable(tmp_path):
    assert "set NUMBA_CACHE_DIR" in run_python(["-c", PROGRAM], tmp_path)


@pytest.mark.parametrize("name", ["caching.Cache._index_key", "cpu.CPUTargetOptions"])
def test_a_kernel_runs_when_numba_drops_a_private_name(script, name):
    program = PROGRAM.replace("compile_cached", "compile_cached_loop")
    script.write_text(f"import numba\ndel numba.core.{name}\n{program}")
    run_python([script], script.parent)
    if name.startswith("caching"):  # a cache without the package's hash could be stale
        assert not list(script.parent.rglob("*.nbi"))


def test_an_edit_to_a_module_that_a_kernel_imports_whole_invalidates_the_cache(tmp_path):
    package = tmp_path / "ppl_hdp"
    shutil.copytree(Path(ppl_hdp.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    program = PROGRAM.replace("2 * number", "factors.FACTOR * number")
    (package / "doubling.py").write_text(f"from ppl_hdp import factors{program}")
    outputs = []
    for factor in (2, 30):
        (package / "factors.py").write_text(f"FACTOR = {factor}")
        command = [sys.executable, "-m", "ppl_hdp.doubling"]
        outputs.append(subprocess.check_output(command, cwd=tmp_path, text=True))
    assert outputs == ["42\n", "630\n"]
