"""Compiled kernels are kept between runs, and never outlive their sources."""

import shutil
import subprocess
import sys
from pathlib import Path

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
PROGRAM = "from rtbss.kernels import result; print(result(10), len(result.stats.cache_hits))"


def test_a_change_in_another_file_reaches_a_cached_kernel(tmp_path):
    (package := tmp_path / "rtbss").mkdir()
    shutil.copy(Path(rtbss.__file__).with_name("jit.py"), package)
    for name, text in (SOURCES | {"__init__.py": ""}).items():
        (package / name).write_text(text)

    def result_and_hits():
        return subprocess.check_output([sys.executable, "-Bc", PROGRAM], cwd=tmp_path, text=True).split()

    assert [result_and_hits(), result_and_hits()] == [["20", "0"], ["20", "1"]]
    (package / "constants.py").write_text("SCALE = 3\n")
    assert result_and_hits() == ["30", "0"]
    (package / "steps.py").write_text(SOURCES["steps.py"].replace("x *", "x +"))
    assert result_and_hits() == ["13", "0"]
