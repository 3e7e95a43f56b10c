"""The speech is synthetic. One test runs the smallest real model; the rest stand in for it."""

import json
import re
import sys
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile
from helpers import refusal

from rtbss import RtbssError
from rtbss.audio.base import NamedTurn
from rtbss.batch.transcript import FORMATS, Phrase, transcribe
from rtbss.batch.whisper import Whisper
from rtbss.cli.transcribe import transcribe as command
from rtbss.lab.simulate import by_matrix
from rtbss.lab.voices import voices

RATE = 16000


def test_overlapping_people_get_their_own_words_and_bad_models_one_line(tmp_path):
    dry = voices(2, seconds=5)
    soundfile.write(tmp_path / "in.wav", by_matrix(dry, RATE, [[1, 0.7], [0.5, 1]]).mix / 30, RATE, "FLOAT")
    # In this process, since importing the library is most of the time.
    command([tmp_path / "in.wav"], tmp_path / "out.json", "openai/whisper-tiny", method="block-likelihood")
    phrases = json.loads((tmp_path / "out.json").read_text())
    said = [" ".join(each["text"] for each in phrases if each["talker"] == f"talker{k}") for k in range(2)]
    train, bicycle = (" ".join(re.findall(r"\w+", text.lower())) for text in said)
    assert "leaves the coast" in train and "bicycle" not in train
    assert "turn the bicycle over" in bicycle and "coast" not in bicycle

    with pytest.raises(RtbssError, match="cannot load the Whisper model"):
        Whisper(str(tmp_path))
    with pytest.raises(RtbssError, match="did you mean 'en'"):
        Whisper("openai/whisper-tiny", "eng")


def test_only_turns_are_heard_and_at_one_level_and_long_ones_are_cut_in_a_pause(tmp_path):
    tracks = np.random.default_rng(0).standard_normal((50 * 8000, 3)) * [0.2, 0.001, 0.01]
    tracks[22 * 8000 : 23 * 8000, 0] *= 0.01
    soundfile.write(tmp_path / "tracks.wav", tracks, 8000, "FLOAT")
    turns = [NamedTurn(1, 45, 0, 0), NamedTurn(10, 12, 7, 1), NamedTurn(12.5, 14, 7, 1)]

    def recognise(speech, talker):
        assert speech.std() == pytest.approx(0.1, rel=0.1)
        yield 0, 1, "..."
        yield 0, 1, " some"
        yield 1, len(speech) / RATE, "\nwords"

    first, quiet, second = transcribe(tmp_path / "tracks.wav", turns, recognise, lambda share: None)
    assert quiet == (10, 14, "talker7", "some words")
    assert (first.start_s, second.end_s) == (1, 45) and 22 < first.end_s == pytest.approx(second.start_s)
    assert first.end_s < 23


def test_a_persons_turns_are_heard_together_and_each_word_goes_back_to_its_own(tmp_path):
    """A word is a burst, which the recogniser names by its length."""
    track, calls = np.zeros(120 * RATE), []
    spoken = {5: 3, 6: 4, 40: 5, 100: 6, 101: 7}
    for start, tenths in spoken.items():
        track[start * RATE :][: tenths * RATE // 10] = np.resize([1, -1], tenths * RATE // 10)
    soundfile.write(tmp_path / "tracks.wav", track / 2, RATE)
    turns = [NamedTurn(start, end, 0, 0) for start, end in [(5, 6.4), (40, 40.5), (100, 101.7)]]

    def recognise(speech, talker):
        calls.append(talker)
        for start, end in np.flatnonzero(np.diff(abs(speech) > 0.05)).reshape(-1, 2) / RATE:
            tenths = round(10 * (end - start))
            yield start, end, f" {tenths}" + "." * (tenths == 6)

    found = transcribe(tmp_path / "tracks.wav", turns, recognise, lambda share: None)
    assert len(calls) == 1 and [phrase.text for phrase in found] == ["3 4", "5", "6.", "7"]
    times = [(5, 6.4), (40, 40.5), (100, 100.6), (101, 101.7)]
    assert np.array([phrase[:2] for phrase in found]) == pytest.approx(np.array(times), abs=0.01)


def test_somebody_who_never_had_a_track_is_sought_in_all_of_them(tmp_path):
    soundfile.write(tmp_path / "tracks.wav", voices(1, seconds=3) * [0, 1], RATE)
    turns = [NamedTurn(1, 2, 5, None)]
    found = transcribe(tmp_path / "tracks.wav", turns, lambda *_: [(0, 2, "yes")], lambda share: None)
    assert found == [(1, 2, "talker5", "yes")]


@pytest.mark.parametrize("ending", [".srt", ".vtt"])
def test_ffmpeg_reads_the_subtitles(tmp_path, ending):
    path = tmp_path / f"out{ending}"
    phrases = [Phrase(1.5, 4, "talker0", "Ça va?"), Phrase(3599.9996, 3601.25, "talker1", "Yes.")]
    path.write_text(FORMATS[ending](phrases), encoding="utf-8")
    with av.open(path) as container:
        cues = [(cue.pts, cue.duration, bytes(cue).decode()) for cue in container.demux() if cue.size]
    assert [cue[:2] for cue in cues] == [(1500, 2500), (3_600_000, 1250)]
    assert "talker0" in cues[0][2] and cues[0][2].endswith("Ça va?")


def test_words_stay_words():
    phrases = [Phrase(61.9, 63, "talker2", "a <b> & c")]
    assert FORMATS[".txt"](phrases) == "[00:01:01] talker2: a <b> & c\n"
    assert "<v talker2>a &lt;b&gt; &amp; c\n" in FORMATS[".vtt"](phrases)


def test_a_missing_extra_gets_its_remedy(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(RtbssError, match=r'pip install "\.\[transcribe\]"'):
        Whisper("openai/whisper-tiny")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("in.wav -o out.doc", ".srt"),
        ("in.wav -o old.txt", "--force"),
        ("absent.wav -o out.txt", "No such file"),
    ],
)
def test_mistakes_are_told_before_a_model_is_fetched(tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    soundfile.write("in.wav", np.zeros((10, 2)), RATE)
    Path("old.txt").touch()
    assert cause in refusal("transcribe", *arguments.split(), "--model", tmp_path)
