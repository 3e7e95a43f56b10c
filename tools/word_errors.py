"""How many words does a speech recogniser get wrong, before and after separation?

    pip install ".[transcribe]" jiwer
    python tools/word_errors.py SCENE...

A scene is a folder with mix.wav and truth.wav, as `rtbss simulate` writes them, or a folder of those. Its
speech must be English. whisper-base, as `rtbss transcribe` runs it, hears the whole of the first microphone
and of each output, and is scored against its own transcript of the clean talker, which is model-labelled.
A track counts as 100% wrong at most, so that a recogniser stuck in a loop cannot decide the result.
Transcripts are cached by their audio: a second run transcribes only the outputs that changed.
"""

import argparse
import hashlib
import re
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import jiwer
import numpy as np
import soundfile
import transformers

from rtbss.audio.base import NamedTurn
from rtbss.batch.transcript import transcribe
from rtbss.batch.whisper import Whisper
from rtbss.lab.evaluate import evaluate
from rtbss.lab.scene import MIX, TRUTH

MODEL = "openai/whisper-base"
CACHE = Path(__file__).resolve().parent.parent / ".transcripts_cache"


@cache
def whisper():
    return Whisper(MODEL, "en"), transformers.WhisperTokenizer.from_pretrained(MODEL).normalize


def listen(path, channel):
    """The words that whisper hears, in a standard spelling."""
    audio, samplerate = read(path)
    entry = (
        CACHE
        / f"{hashlib.sha256(f'{MODEL} {samplerate}'.encode() + audio[:, channel].tobytes()).hexdigest()}.txt"
    )
    if not entry.exists():
        recognise, respell = whisper()
        whole = NamedTurn(0, len(audio) / samplerate, channel, channel)
        text = " ".join(phrase.text for phrase in transcribe(path, [whole], recognise, lambda _: None))
        CACHE.mkdir(exist_ok=True)
        entry.write_text(" ".join(re.findall(r"\w+", respell(text))), "utf-8")
    return entry.read_text("utf-8")


def read(path):
    return soundfile.read(path, dtype="float32", always_2d=True)


def errors(reference, transcript):
    found = jiwer.process_words(reference, transcript)
    return min(found.substitutions + found.deletions + found.insertions, len(reference.split()))


def count(scene, command, result):
    """For each talker: the words, the errors of the microphone, and those of the output."""
    (truth, samplerate), (mix, _) = read(scene / TRUTH), read(scene / MIX)
    flags = ["--sources", str(truth.shape[1]), "-o", result, "--force", "--quiet"]
    subprocess.run([sys.executable, "-m", "rtbss", command, scene / MIX, *flags], check=True)
    microphone = listen(scene / MIX, 0)
    found = evaluate(truth, read(result)[0], mix, samplerate, window_s=len(mix) / samplerate)
    for talker, output in enumerate(found.outputs):
        if text := listen(scene / TRUTH, talker):
            yield talker, len(text.split()), errors(text, microphone), errors(text, listen(result, output))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scenes", nargs="+", type=Path, metavar="SCENE")
    parser.add_argument("--command", choices=["replay", "separate"], default="replay")
    arguments = parser.parse_args()
    found = [sorted([*path.glob(MIX), *path.glob(f"*/{MIX}")]) for path in arguments.scenes]
    if not all(found):
        parser.error(f"{arguments.scenes[found.index([])]} holds no {MIX}")
    print(f"{'scene':18}{'talker':>7}{'words':>7}{'microphone':>12}{'output':>8}")
    total = np.zeros(3, int)
    with tempfile.TemporaryDirectory() as folder:
        for scene in (mix.parent for mixes in found for mix in mixes):
            for k, words, before, after in count(scene, arguments.command, Path(folder, "talkers.wav")):
                print(f"{scene.name:18}{k:7}{words:7}{before / words:12.0%}{after / words:8.0%}", flush=True)
                total += (words, before, after)
    words, before, after = total
    if not words:
        sys.exit("no words were heard in the clean talkers")
    print(f"{'all':25}{words:7}{before / words:12.1%}{after / words:8.1%}")


if __name__ == "__main__":
    main()
