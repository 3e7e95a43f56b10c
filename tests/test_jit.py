"""Compiled kernels are kept between runs, and never outlive their sources."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import rtbss

SOURCES = {
    "constants.py": "SCALE = 2\n",
    "steps.py": """
from rtbss import constants
from rtbss.jit import step

@step
def scaled(x):
    return x * constants.SCALE
""",
    "kernels.py": """
from rtbss.jit import kernel
from rtbss.steps import (
    scaled,
)

@kernel
def result(x):
    return scaled(x)
""",
}
SLOWLY = """
import gc, logging
from rtbss import jit, kernels
logging.basicConfig(level="INFO", format="%(message)s")
jit._PROGRESS_S = 0
kernels.result(1), kernels.result(1.0), print(gc.isenabled())
"""
PROGRAM = "from rtbss.kernels import result; print(result(10), len(result.stats.cache_hits))"


@pytest.fixture
def package(tmp_path):
    (package := tmp_path / "rtbss").mkdir()
    shutil.copy(Path(rtbss.__file__).with_name("jit.py"), package)
    for name, text in (SOURCES | {"__init__.py": ""}).items():
        (package / name).write_text(text)
    return package


def test_compiling_shows_its_progress_and_leaves_garbage_collection_on(package):
    done = subprocess.run([sys.executable, "-Bc", SLOWLY], cwd=package.parent, text=True, capture_output=True)
    first, second = done.stderr.splitlines()
    assert first.startswith("compiling kernels") and "1 of at most 1" in second and done.stdout == "True\n"


def test_a_change_in_another_file_reaches_a_cached_kernel(package):
    def result_and_hits():
        return subprocess.check_output(
            [sys.executable, "-Bc", PROGRAM], cwd=package.parent, text=True
        ).split()

    assert [result_and_hits(), result_and_hits()] == [["20", "0"], ["20", "1"]]
    (package / "constants.py").write_text("SCALE = 3\n")
    assert result_and_hits() == ["30", "0"]
    (package / "steps.py").write_text(SOURCES["steps.py"].replace("x *", "x +"))
    assert result_and_hits() == ["13", "0"]
