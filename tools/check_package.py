"""Install rtbss as its users do, and run the demo from another folder, with only the core dependencies.

    python tools/check_package.py python3.14

Each Python gets the lowest versions that pyproject.toml allows, and the newest. With both, the demo
runs from a wheel, and then from `pip install git+file://...`. Only what is committed is checked.
"""

import argparse
import re
import subprocess
import sys
import tomllib
import zipfile
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parent.parent
LEAST_GAIN_DB, MOST_AUDIO_BYTES = 6, 3_000_000
IMPORT_ALL = """
import importlib, pkgutil, rtbss
assert "site-packages" in rtbss.__file__, rtbss.__file__
for module in pkgutil.walk_packages(rtbss.__path__, "rtbss."):
    if not module.name.endswith("__main__"):
        importlib.import_module(module.name)
"""


def run(*command, cwd=None):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"failed: {' '.join(map(str, command))}\n{done.stdout}{done.stderr}")
    return done.stdout


def build_wheel(clone, python):
    run(python, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", clone / "dist", clone)
    (wheel,) = (clone / "dist").glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        sizes = {entry.filename: entry.file_size for entry in archive.infolist()}
    audio = sum(size for name, size in sizes.items() if name.startswith("rtbss/lab/audio/"))
    print(f"{wheel.name}: {wheel.stat().st_size / 1e6:.1f} MB, with {audio / 1e6:.1f} MB of audio")
    if "rtbss/py.typed" not in sizes or audio > MOST_AUDIO_BYTES:
        sys.exit("failed: the wheel lacks py.typed, or holds too much audio")
    return wheel


def lowest_versions(clone):
    dependencies = tomllib.loads((clone / "pyproject.toml").read_text())["project"]["dependencies"]
    return [dependency.split(",")[0].replace(">=", "==") for dependency in dependencies]


def demo_gain(programs, elsewhere):
    """The worse talker's improvement over the whole demo, in dB."""
    run(programs / "python", "-c", IMPORT_ALL, cwd=elsewhere)
    printed = run(programs / "rtbss", "demo", cwd=elsewhere)
    return min(map(float, re.findall(r"(\S+) dB$", printed, re.MULTILINE)))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pythons", nargs="+", metavar="PYTHON")
    pythons, failed = parser.parse_args().pythons, False
    with TemporaryDirectory() as scratch:
        clone = Path(scratch, "clone")
        run("git", "clone", ROOT, clone)
        origins = {"wheel": build_wheel(clone, pythons[0]), "git": f"git+{clone.as_uri()}"}
        for python, (versions, pins) in product(
            pythons, {"lowest": lowest_versions(clone), "newest": []}.items()
        ):
            with TemporaryDirectory() as elsewhere:
                programs = Path(elsewhere, "venv", "bin")
                run(python, "-m", "venv", programs.parent)
                for name, origin in origins.items():
                    run(programs / "pip", "install", "--no-compile", origin, *pins)
                    gain = demo_gain(programs, elsewhere)
                    failed |= gain < LEAST_GAIN_DB
                    print(f"{run(python, '-V').strip():16}{versions:8}{name:7}{gain:+6.1f} dB", flush=True)
                    run(programs / "pip", "uninstall", "--yes", "rtbss")
    sys.exit(f"failed: the demo gained less than {LEAST_GAIN_DB} dB" if failed else 0)


if __name__ == "__main__":
    main()
