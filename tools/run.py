#!/usr/bin/env python3
"""Run the demo, the tests or the linters. Needs only Python: it sets up .venv by itself.

python3 tools/run.py demo [options of rtbss demo]
python3 tools/run.py test [options of pytest]
python3 tools/run.py lint
"""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from ctypes.util import find_library
from importlib.util import find_spec
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PROGRAMS = VENV / ("Scripts" if os.name == "nt" else "bin")


def has_alsa_plugin(name):
    patterns = [f"{lib}/alsa-lib/libasound_module_pcm_{name}.so" for lib in ("lib*", "lib/*")]
    return any(any(root.glob(pattern)) for root in (Path("/usr"), VENV / "usr") for pattern in patterns)


# The Debian packages behind the audio and browser tests, and how to tell that each is there.
SYSTEM_PACKAGES = {
    "libportaudio2": lambda: find_library("portaudio"),
    "libasound2-plugins": lambda: has_alsa_plugin("pulse"),
    "pulseaudio": lambda: shutil.which("pulseaudio"),
    "pulseaudio-utils": lambda: shutil.which("pactl"),
    "pipewire": lambda: shutil.which("pipewire"),
    "pipewire-pulse": lambda: shutil.which("pipewire-pulse"),
    "wireplumber": lambda: shutil.which("wireplumber"),
    "jackd2": lambda: shutil.which("jackd"),
    "sox": lambda: shutil.which("sox"),
    "ffmpeg": lambda: shutil.which("ffmpeg"),
    "chromium": lambda: shutil.which("chromium"),
    "firefox-esr": lambda: shutil.which("firefox-esr"),
}
COMPILE = """
import rtbss
from rtbss.lab.demo import demo_scene
for method in rtbss.methods():
    rtbss.create(method, channels=4, samplerate=16000, realtime=True).close()
rtbss.create(channels=4, samplerate=16000, references=1, realtime=True).close()
demo_scene(seconds=1)
"""


def say(message):
    print(f"run.py: {message}", file=sys.stderr, flush=True)


def run(program, *arguments, cwd=ROOT):
    """Run one of .venv's programs, as if it were activated, and return its exit code."""
    environment = {**os.environ, "PATH": f"{PROGRAMS}{os.pathsep}{os.environ.get('PATH', '')}"}
    # Without bytecode, every start would compile NumPy's and Numba's sources again, for over a second.
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    with subprocess.Popen([PROGRAMS / program, *arguments], cwd=cwd, env=environment) as process:
        try:
            return process.wait()
        except KeyboardInterrupt:  # it got the Ctrl-C too: let it finish its files
            return process.wait()


def apt_install(packages):
    """Install what apt has of `packages`, if we may do so without a password. Never removes anything."""
    if not packages or not shutil.which("apt-get"):
        return
    sudo = [] if os.geteuid() == 0 else ["sudo", "-n"]
    if sudo and (not shutil.which("sudo") or subprocess.run([*sudo, "true"], capture_output=True).returncode):
        return
    say(f"installing system packages: {' '.join(packages)}")
    apt = [*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
    install = [*apt, "install", "--no-install-recommends", "--no-remove"]
    subprocess.run([*apt, "update"])
    if subprocess.run([*install, *packages], stdout=subprocess.DEVNULL).returncode:
        for package in packages:
            subprocess.run([*install, package], stdout=subprocess.DEVNULL)


def unpack_pipewire_alsa():
    """Installing this package would remove PulseAudio, so the tests get its one file from .venv."""
    if has_alsa_plugin("pipewire") or not (shutil.which("apt-get") and shutil.which("pipewire")):
        return
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["apt-get", "-qq", "download", "pipewire-alsa"], cwd=folder)
        for package in Path(folder).glob("*.deb"):
            subprocess.run(["dpkg-deb", "--extract", package, VENV])


def set_up(extras=""):
    """Install rtbss into .venv, unless this very set-up is there already."""
    home = VENV / "made-for"
    here = f"{ROOT} {sys.version}"
    if not home.exists() or home.read_text() != here:
        if not find_spec("ensurepip"):  # Debian and Ubuntu ship it apart from Python
            apt_install(["python3-venv"])
        # A folder that was moved, or made by another Python, holds programs that no longer start.
        if subprocess.run([sys.executable, "-m", "venv", *(["--clear"] * home.exists()), VENV]).returncode:
            sys.exit(f"run.py: could not create {VENV}: install Python's venv module (python3-venv)")
        home.write_text(here)
    stamp = VENV / f"installed{extras}"
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()
    if not stamp.exists() or stamp.read_text() != wanted:
        say(f"installing rtbss{extras} into {VENV}; this happens once")
        if run("python", "-m", "pip", "install", "--quiet", "--no-compile", "--editable", f".{extras}"):
            sys.exit("run.py: pip could not install rtbss: see its message above, and check the network")
        stamp.write_text(wanted)


def demo(arguments):
    set_up()
    return run("rtbss", "demo", *arguments, cwd=None)


def missing_packages():
    return [package for package, present in SYSTEM_PACKAGES.items() if not present()]


def test(arguments):
    set_up("[dev]")
    with ThreadPoolExecutor() as background:
        background.submit(run, "python", "-c", COMPILE)  # once here, instead of in every test process
        apt_install(missing_packages())
        unpack_pipewire_alsa()
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.xml")
        status = run(
            "pytest", "--numprocesses=logical", "--maxprocesses=4", f"--junitxml={report}", *arguments
        )
        skipped = (
            ElementTree.parse(report).findall(".//skipped[@type!='pytest.xfail']") if report.exists() else []
        )
    if missing := missing_packages():
        say(f"the tests that need these system packages were skipped: {' '.join(missing)}")
    if skipped and os.environ.get("CI"):
        say(f"{len(skipped)} tests were skipped, which is a failure under CI")
        return 1
    return status


def lint(_):
    set_up("[dev]")
    checks = [("ruff", "check"), ("ruff", "format", "--check"), ("mypy",), ("lint-imports", "--no-logo")]
    return int(any([run(*check) for check in checks]))  # noqa: C419 (a list, so that all of them run)


if __name__ == "__main__":
    if sys.version_info < (3, 14):  # noqa: UP036
        sys.exit(f"run.py: rtbss needs Python 3.14, and this is {sys.version.split()[0]}")
    commands = {"demo": demo, "test": test, "lint": lint}
    if len(sys.argv) < 2 or sys.argv[1] not in commands:
        print(__doc__)
        sys.exit(0 if sys.argv[1:] in (["-h"], ["--help"]) else 2)
    sys.exit(commands[sys.argv[1]](sys.argv[2:]))
