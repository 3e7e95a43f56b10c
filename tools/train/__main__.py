"""Make rtbss's two small networks again, from nothing: the tracker's judge, and the band gains.

    pip install torch
    python tools/train WORK

It needs Debian's apt-get to fetch the speech, 12 GB of memory, and about an hour on two cores. WORK keeps the
speech and the scenes. The weights are written into the package, in place of those that it came with.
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
from rtbss.separators.room.talkers.judge import WEIGHTS as JUDGE


def on_both_cores(function, seeds, **arguments):
    """In new processes, which load the weights as they are now."""
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        return list(pool.map(partial(function, **arguments), seeds, chunksize=4))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("--scenes", type=int, default=520)
    parser.add_argument("--minutes", type=float, default=40, help="for training the band gains")
    arguments = parser.parse_args()
    folder, seeds = arguments.work.resolve(), range(arguments.scenes)
    sounds.fetch(folder)

    import gains
    import torch

    torch.manual_seed(0)
    questions = []
    for turn, some in enumerate([seeds[::3], seeds[::2], seeds[1::2]]):
        for each in on_both_cores(judge.examples, some, folder=folder, taught=turn == 0):
            questions += each
        np.savez(JUDGE, *judge.train(questions))
        print(f"wrote {JUDGE}, from {len(questions)} questions", flush=True)
    steps = [
        np.concatenate(part)
        for part in zip(*on_both_cores(examples.examples, seeds, folder=folder), strict=True)
    ]
    gains.train(model := gains.Network(), *steps, 60 * arguments.minutes, 5e-3)
    np.savez(network.WEIGHTS, **model.export()._asdict())
    print(f"wrote {network.WEIGHTS}, from {len(steps[0])} steps")


if __name__ == "__main__":
    main()
