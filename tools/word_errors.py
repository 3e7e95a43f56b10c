"""How many words does a speech recogniser get wrong, before and after separation?

    pip install ".[dev]" jiwer
    python tools/word_errors.py SCENE...

A scene is a folder with mix.wav and truth.wav, as `rtbss simulate` writes them, or a folder of those. Its
speech must be English. whisper-base, as `rtbss transcribe` runs it, hears the first microphone and each
output, and is scored against its own transcript of the clean talker, which is model-labelled.

Tracks are heard whole, with these exceptions. For `--command transcribe`, the clean talkers and the
microphone are cut by the true turns. Where the scene's scene.json has "commands", a list of [start, end] in
seconds, only those are heard. Where it has "references", the mix's last channels, the microphone first
goes through WebRTC's AEC3.

A track counts as 100% wrong at most, so that a recogniser stuck in a loop cannot decide the result.
Transcripts are cached by their audio: a second run transcribes only the outputs that changed.
"""

import argparse
import hashlib
import json
import re
import subprocess
import sys
import tempfile
from functools import cache
from itertools import groupby
from pathlib import Path

import jiwer
import numpy as np
import soundfile
import transformers
from benchmark.peers import aec3
from benchmark.scenes import about
from scipy.optimize import linear_sum_assignment

from rtbss.audio.base import NamedTurn
from rtbss.batch.transcript import Phrase, transcribe
from rtbss.batch.whisper import Whisper
from rtbss.lab.diarization import turns_of
from rtbss.lab.evaluate import evaluate
from rtbss.lab.scene import MIX, TRUTH

MODEL = "openai/whisper-base"
CACHE = Path(__file__).resolve().parent.parent / ".transcripts_cache"


@cache
def whisper():
    return Whisper(MODEL, "en")


@cache
def speller():
    return transformers.WhisperTokenizer.from_pretrained(MODEL)


def words_of(phrases):
    """In a standard spelling."""
    return " ".join(re.findall(r"\w+", speller().normalize(" ".join(phrase.text for phrase in phrases))))


def listen(path, channel, spans):
    """The words that whisper hears in these spans."""
    audio, samplerate = read(path)
    key = f"{MODEL} {samplerate} {np.round(spans, 3).tolist()}".encode() + audio[:, channel].tobytes()
    entry = CACHE / f"{hashlib.sha256(key).hexdigest()}.txt"
    if not entry.exists():
        turns = [NamedTurn(*span, channel, channel) for span in spans]
        CACHE.mkdir(exist_ok=True)
        entry.write_text(words_of(transcribe(path, turns, whisper(), lambda _: None)), "utf-8")
    return entry.read_text("utf-8")


def read(path):
    return soundfile.read(path, dtype="float32", always_2d=True)


def errors(reference, transcript):
    if not reference:
        return len(transcript.split())
    found = jiwer.process_words(reference, transcript)
    return min(found.substitutions + found.deletions + found.insertions, len(reference.split()))


def by_person(path, texts):
    """A transcript's people in the order of the true `texts`. What any others say is added to the first."""
    phrases = sorted((Phrase(**each) for each in json.loads(path.read_text("utf-8"))), key=lambda p: p.talker)
    said = [words_of(own) for _, own in groupby(phrases, lambda phrase: phrase.talker)]
    said += [""] * (len(texts) - len(said))
    paired = linear_sum_assignment([[errors(text, each) for each in said] for text in texts])[1].tolist()
    others = [each for k, each in enumerate(said) if k not in paired]
    return [" ".join([said[paired[0]], *others]), *(said[k] for k in paired[1:])]


def count(scene, command, folder):
    """For each talker: the words, the errors before rtbss, and those after."""
    (truth, samplerate), (mix, _), facts = read(scene / TRUTH), read(scene / MIX), about(scene)
    people, references, seconds = range(truth.shape[1]), facts.get("references", 0), len(mix) / samplerate
    before, flags = scene / MIX, ["--force", "--quiet"]
    if references:
        before = folder / "aec3.wav"
        soundfile.write(before, aec3(mix, samplerate, 1, references), samplerate, "FLOAT")
        flags += ["--reference", ",".join(map(str, range(mix.shape[1])[-references:]))]
    if command == "transcribe":
        result, flags = folder / "words.json", [*flags, "--language", "en"]
        spans = [[turn[:2] for turn in turns_of(truth[:, [k]], samplerate)] for k in people]
    else:
        result, flags = folder / "talkers.wav", [*flags, "--sources", str(len(people))]
        spans = [facts.get("commands") or [(0, seconds)] for _ in people]
    subprocess.run([sys.executable, "-m", "rtbss", command, scene / MIX, "-o", result, *flags], check=True)
    texts = [listen(scene / TRUTH, k, spans[k]) for k in people]
    if command == "transcribe":
        heard = by_person(result, texts)
    else:
        outputs = evaluate(truth, read(result)[0], mix, samplerate, window_s=seconds).outputs
        heard = [listen(result, outputs[k], spans[k]) for k in people]
    for k, text in enumerate(texts):
        if text:
            yield k, len(text.split()), errors(text, listen(before, 0, spans[k])), errors(text, heard[k])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scenes", nargs="+", type=Path, metavar="SCENE")
    parser.add_argument("--command", choices=["replay", "separate", "transcribe"], default="replay")
    arguments = parser.parse_args()
    found = [sorted([*path.glob(MIX), *path.glob(f"*/{MIX}")]) for path in arguments.scenes]
    if not all(found):
        parser.error(f"{arguments.scenes[found.index([])]} holds no {MIX}")
    print(f"{'scene':18}{'talker':>7}{'words':>7}{'microphone or AEC3':>20}{'rtbss':>8}")
    total = np.zeros(3, int)
    with tempfile.TemporaryDirectory() as folder:
        for scene in (mix.parent for mixes in found for mix in mixes):
            for k, words, before, after in count(scene, arguments.command, Path(folder)):
                print(f"{scene.name:18}{k:7}{words:7}{before / words:20.0%}{after / words:8.0%}", flush=True)
                total += (words, before, after)
    words, before, after = total
    if not words:
        sys.exit("no words were heard in the clean talkers")
    print(f"{'all':25}{words:7}{before / words:20.1%}{after / words:8.1%}")


if __name__ == "__main__":
    main()
