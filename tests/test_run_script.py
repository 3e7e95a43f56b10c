"""The verdicts of tools/run.py, with the environment that runs these tests standing in for .venv."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

WITHOUT_INSTALLING = """
import sys
import run

run.PROGRAMS, run.SYSTEM_PACKAGES, run.COMPILE = run.Path(sys.executable).parent, {"sox": lambda: False}, ""
run.set_up = run.apt_install = run.unpack_pipewire_alsa = lambda *_: None
sys.exit(run.test(sys.argv[1:]))
"""


@pytest.mark.parametrize(("ci", "status"), [("", 0), ("true", 1)])
def test_a_skip_is_explained_and_fails_only_under_ci(tmp_path, ci, status):
    (tmp_path / "test_it.py").write_text("import pytest\ndef test_it(): pytest.skip('needs sox')")
    arguments = (tmp_path, "--numprocesses=0", f"--basetemp={tmp_path / 'inner'}")
    result = subprocess.run(
        [sys.executable, "-c", WITHOUT_INSTALLING, *arguments],
        cwd=Path(__file__).parents[1] / "tools",
        env=os.environ | {"CI": ci},
        capture_output=True,
        text=True,
    )
    assert result.returncode == status and "skipped: sox" in result.stderr
