"""What would listeners think of recorded calls, after rtbss and after WebRTC's AEC3?

    pip install ".[dev]" speechmos librosa onnxruntime
    python tools/echo_opinion.py CLIPS

CLIPS is a folder of double-talk recordings at 16 kHz, named as in Microsoft's AEC Challenge: NAME_mic.wav,
and its loopback NAME_lpb.wav. Each goes through `rtbss replay --sources 1`. AECMOS, a model of listeners,
gives two marks from 1 to 5: for how little echo is left, and for how little the voice is harmed.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import soundfile
from benchmark.peers import aec3
from speechmos import aecmos

from rtbss.cli import app

RATE = 16000


def read_call(microphone):
    """(frames, 2): the microphone and the loopback, in whole blocks of AEC3's."""
    loopback = microphone.with_name(microphone.name.replace("_mic.", "_lpb."))
    tracks, rates = zip(
        *(soundfile.read(path, dtype="float32") for path in (microphone, loopback)), strict=True
    )
    if set(rates) != {RATE}:
        raise SystemExit(f"{microphone} and its loopback must be at {RATE} Hz")
    frames = min(map(len, tracks)) // 160 * 160
    return np.column_stack([track[:frames] for track in tracks])


def replayed(call, options):
    with tempfile.TemporaryDirectory() as folder:
        mix, result = f"{folder}/call.wav", f"{folder}/voice.wav"
        soundfile.write(mix, call, RATE, "FLOAT")
        flags = ["--reference", "1", "--sources", "1", "--quiet", *(f"--set={each}" for each in options)]
        app(["replay", mix, "-o", result, *flags], standalone_mode=False)
        return soundfile.read(result, dtype="float32")[0]


def marks(call, voice):
    found = aecmos.run({"mic": call[:, 0], "lpb": call[:, 1], "enh": voice.clip(-1, 1)}, RATE, "dt")
    return found["echo_mos"], found["deg_mos"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("clips", type=Path, metavar="CLIPS")
    parser.add_argument(
        "--set", action="append", default=[], metavar="OPTION=VALUE", help="an option of room"
    )
    parser.add_argument("--alone", action="store_true", help="leave out the microphone and AEC3")
    arguments = parser.parse_args()
    if not (clips := sorted(arguments.clips.glob("*_mic.wav"))):
        parser.error(f"{arguments.clips} holds no NAME_mic.wav")
    entrants = {"rtbss": lambda call: replayed(call, arguments.set)}
    if not arguments.alone:
        entrants |= {"microphone": lambda call: call[:, 0], "AEC3": lambda call: aec3(call, RATE, 1, 1)[:, 0]}

    def show(name, row):
        print(f"{name[:50]:50}" + "".join(f"{echo:8.2f};{voice:5.2f}" for echo, voice in row), flush=True)

    print(f"{'echo; voice':50}" + "".join(f"{name:>14}" for name in entrants))
    rows = []
    for clip in clips:
        call = read_call(clip)
        rows.append([marks(call, entrant(call)) for entrant in entrants.values()])
        show(clip.stem, rows[-1])
    show(f"all {len(clips)}", np.mean(rows, 0))


if __name__ == "__main__":
    main()
