import os
import re
import time

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from running_daemon import joined

from rtbss.audio.base import NamedTurn
from rtbss.daemon.recorder import Recorder, TurnRecorder
from rtbss.daemon.retention import Ledger
from rtbss.settings import OutputSettings
from rtbss.settings.model import Retention

RATE = 8000


def ramp(seconds):
    return np.arange(2 * round(seconds * RATE), dtype=np.float32).reshape(-1, 2) / 2**20


def recording(folder, name="a.wav", **options):
    settings = OutputSettings(file=folder / name, **options)
    return Recorder(settings, RATE, 2, Ledger(settings.file) if settings.rotate else None)


def record(folder, audio, **options):
    with recording(folder, **options) as output:
        output.write(audio)
    return sorted(folder.glob("a*"))


@given(st.lists(st.integers(1, 3 * RATE), min_size=1, max_size=6), st.floats(1, 2))
def test_no_frame_is_lost_or_repeated_at_a_join(tmp_path_factory, blocks, seconds):
    folder, audio = tmp_path_factory.mktemp("series"), ramp(sum(blocks) / RATE)
    with recording(folder, rotate={"seconds": seconds}) as output:
        for block in np.split(audio, np.cumsum(blocks[:-1], dtype=int)):
            output.write(block)
    *whole, last = files = sorted(folder.glob("a*"))
    assert np.array_equal(joined(files), audio)
    assert all(soundfile.info(path).frames == round(seconds * RATE) for path in whole)
    assert soundfile.info(last).frames > 0
    assert all(re.fullmatch(r"a-\d{4}-\d\d-\d\dT\d{6}Z\.wav", path.name) for path in files)


@pytest.mark.parametrize("name", ["a.wav", "a.caf"])
def test_rotation_by_size(tmp_path, name):
    files = record(tmp_path, ramp(8), name=name, rotate={"megabytes": 0.1, "seconds": 60})
    assert np.array_equal(joined(files), ramp(8))
    assert all(95_000 < path.stat().st_size <= 100_000 for path in files[:-1]) and len(files) == 6


def test_split_files_rotate_and_are_deleted_together(tmp_path):
    record(tmp_path, ramp(3.5), split=True, rotate={"seconds": 1}, keep={"files": 2})
    for talker in range(2):
        assert np.array_equal(
            joined(tmp_path.glob(f"a-*Z-{talker}.wav"))[:, 0], ramp(3.5)[2 * RATE :, talker]
        )


@pytest.mark.parametrize("rotate", [None, {"seconds": 1}])
def test_a_restart_overwrites_and_deletes_nothing(tmp_path, rotate):
    earlier = {path: path.read_bytes() for path in record(tmp_path, ramp(3), rotate=rotate)}
    files = record(tmp_path, -ramp(3), rotate=rotate)
    assert all(path.read_bytes() == content for path, content in earlier.items())
    assert np.array_equal(joined(set(files) - set(earlier)), -ramp(3))


def test_retention_by_size(tmp_path):
    files = record(tmp_path, ramp(30), rotate={"seconds": 1}, keep={"megabytes": 0.2})
    assert np.array_equal(joined(files), ramp(30)[-3 * RATE :])
    assert len((tmp_path / ".a.wav.ledger").read_text().splitlines()) < 30, (
        "the ledger must not grow for ever"
    )


def test_retention_by_age_needs_no_new_audio(tmp_path, monkeypatch):
    files = record(tmp_path, ramp(2), rotate={"seconds": 1})
    ledger, now = Ledger(tmp_path / "a.wav"), time.time()
    ledger.claim()
    for days, left in ((1.9, files), (2.1, [])):
        monkeypatch.setattr(time, "time", lambda days=days: now + days * 86400)
        ledger.prune(Retention(days=2))
        assert sorted(tmp_path.glob("a*")) == left


def test_retention_deletes_only_what_the_daemon_wrote(tmp_path):
    edited, replaced, ours = record(tmp_path, ramp(3), rotate={"seconds": 1})
    soundfile.write(edited, ramp(0.5), RATE)
    os.utime(replaced, (0, 0))
    lookalike = tmp_path / "a-2001-01-01T000000Z.wav"
    lookalike.write_bytes(ours.read_bytes())
    files = record(tmp_path, ramp(2), rotate={"seconds": 1}, keep={"files": 1})
    assert files[:3] == [lookalike, edited, replaced] and len(files) == 4 and ours not in files


def test_a_file_that_was_open_at_a_crash_is_deleted_in_its_turn(tmp_path):
    crashed = recording(tmp_path, rotate={"seconds": 10})
    crashed.write(ramp(1))
    crashed.write(ramp(1))
    with (tmp_path / ".a.wav.ledger").open("ab") as ledger:
        ledger.write(b'\n[1,true,[["a-20')
    files = record(tmp_path, -ramp(1), rotate={"seconds": 10}, keep={"files": 1})
    assert np.array_equal(joined(files), -ramp(1))


def test_a_size_limit_below_one_file_keeps_the_newest(tmp_path):
    files = record(tmp_path, ramp(3), rotate={"seconds": 1}, keep={"megabytes": 0.001})
    assert np.array_equal(joined(files), ramp(3)[-RATE:])


def test_turns_are_cut_where_the_files_are_and_deleted_with_them(tmp_path):
    def run(keep=None):
        settings = OutputSettings(activity=tmp_path / "a.rttm", rotate={"seconds": 2}, keep=keep)
        with TurnRecorder(settings, RATE, 0, Ledger(settings.path)) as output:
            output.write(np.zeros((6 * RATE, 0), np.float32))
            output.note(NamedTurn(2.5, 3, 1))
            output.note(NamedTurn(1.5, 4.25, 0))
        return sorted(tmp_path.glob("a*"))

    lines = [[line.split() for line in path.read_text().splitlines()] for path in run()]
    assert [[(words[3], words[4], words[7]) for words in each] for each in lines] == [
        [("1.500", "0.500", "talker0")],
        [("0.500", "0.500", "talker1"), ("0.000", "2.000", "talker0")],
        [("0.000", "0.250", "talker0")],
    ]
    assert len(run(keep={"files": 1})) == 1
