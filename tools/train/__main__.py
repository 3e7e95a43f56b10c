"""Make rtbss's two small networks again, from nothing: the tracker's judge, and the band gains.

    pip install torch
    python tools/train WORK

It needs git and Debian's apt-get to fetch the speech, and one to three hours on two cores. WORK keeps the
speech, scenes and examples, in 30 GB. The weights are written into the package, in place of its own.
"""

import argparse
import os
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import judge
import numpy as np
import sounds

import examples
from rtbss.separators.room.path import network
from rtbss.separators.room.path.bands import BANDS
from rtbss.separators.room.path.features import FEATURES
from rtbss.separators.room.talkers.judge import WEIGHTS as JUDGE


def on_both_cores(function, seeds, **arguments):
    """In new processes, which load the weights as they are now."""
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        yield from pool.map(partial(function, **arguments), seeds)


def make_judge(folder, seeds):
    questions = []
    for turn, some in enumerate([seeds[::4], seeds[1::2], seeds[::2]]):
        for each in on_both_cores(judge.examples, some, folder=folder, taught=turn == 0):
            questions += each
        np.savez(JUDGE, *judge.train(questions))
        print(f"wrote {JUDGE}, from {len(questions)} questions", flush=True)


def make_gains(folder, seeds, batches, resume):
    import fitting

    with (folder / "features").open("wb") as features, (folder / "signals").open("wb") as signals:
        for seen, heard in on_both_cores(examples.examples, seeds, folder=folder):
            seen.tofile(features)
            heard.tofile(signals)
    steps = [
        np.memmap(features.name, np.float16, "r").reshape(-1, FEATURES, BANDS),
        np.memmap(signals.name, np.float16, "r").reshape(-1, 3, fitting.STEP),
    ]
    start = network.weights() if resume else None
    np.savez(network.WEIGHTS, **fitting.train(*steps, batches, start).export()._asdict())
    print(f"wrote {network.WEIGHTS}, from {len(steps[0])} steps")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("--scenes", type=int, default=800)
    parser.add_argument("--batches", type=int, default=14000, help="for training the band gains")
    parser.add_argument("--only", choices=["judge", "gains"])
    parser.add_argument("--resume", action="store_true", help="go on from the package's band gains")
    arguments = parser.parse_args()
    folder, seeds = arguments.work.resolve(), range(arguments.scenes)
    sounds.fetch(folder)
    if arguments.only != "gains":
        make_judge(folder, seeds)
    if arguments.only != "judge":
        make_gains(folder, seeds, arguments.batches, arguments.resume)


if __name__ == "__main__":
    main()
