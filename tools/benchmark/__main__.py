"""rtbss beside its peers: quality, CPU time, delay and peak memory.

    pip install ".[dev]" oobss
    python tools/benchmark                                   every part, on generated scenes
    python tools/benchmark peers excerpts --scenes SCENES    these parts, on your scenes

oobss is under a non-commercial licence, so no extra of rtbss installs it.

Quality is the SI-SDR improvement in dB: "settled" on the last 10 s, "whole" from 2 s on.
Through process and python, CPU time is that of the separation alone, with all its threads;
through a command it includes start-up and the files. Peak memory is the whole process's.
Every run has a process of its own, and one BLAS thread.
"""

import argparse
import os
import platform
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from parts import Parts
from runs import Failed, Table
from scenes import Folder, Maker
from targets import Targets

import rtbss
from rtbss.cli import flags
from rtbss.lab.scene import MIX

PARTS = {
    name: part
    for name, part in (vars(Parts) | vars(Targets)).items()
    if callable(part) and not name.startswith("_")
}


def parse_arguments():
    parts = "\n".join(f"  {name:13}{part.__doc__}" for name, part in PARTS.items())
    parser = argparse.ArgumentParser(
        "benchmark",
        description=__doc__,
        epilog=f"parts:\n{parts}",
        formatter_class=argparse.RawTextHelpFormatter,
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help="default: all")
    parser.add_argument(
        "--scenes", nargs="+", type=Path, default=[], metavar="DIR",
        help="for peers, excerpts, echo and speed: folders with mix.wav and truth.wav, or folders of those",
    )  # fmt: skip
    parser.add_argument("--full", action="store_true", help="cross each part with the others; takes hours")
    parser.add_argument("--set", action="append", metavar="OPTION=VALUE", help="an option of room")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"no part is called {unknown.pop()}: choose from {', '.join(PARTS)}")
    found = [sorted([*path.glob(MIX), *path.glob(f"*/{MIX}")]) for path in arguments.scenes]
    if not all(found):
        parser.error(f"{arguments.scenes[found.index([])]} holds no {MIX}")
    arguments.scenes = [Folder.at(mix.parent) for mixes in found for mix in mixes]
    return arguments


def main():
    arguments, began = parse_arguments(), time.monotonic()
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    for method in rtbss.methods():  # so that no run pays for compilation
        rtbss.create(method, channels=4, samplerate=16000, realtime=True).close()
    with TemporaryDirectory() as scratch:
        table = Table(Path(scratch), flags.options(arguments.set))
        parts = Targets(table, Maker(Path(scratch)), arguments.scenes, arguments.full)
        for name in arguments.parts or PARTS:
            try:
                PARTS[name](parts)
            except Failed as error:
                print(f"FAILED: {error}")
                table.failures += 1
    print(f"\nFinished in {time.monotonic() - began:.0f} s.")
    sys.exit(f"{table.failures} runs failed" if table.failures else 0)


if __name__ == "__main__":
    main()
