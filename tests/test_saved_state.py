import io
import os
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rtbss
from rtbss.daemon import saved_state
from rtbss.engine import Tags
from rtbss.errors import RtbssError
from rtbss.lab.evaluate import improvement
from rtbss.lab.scene import render
from rtbss.lab.voices import voices

SETUP = saved_state.Setup("room", 16000, [0, 1, 2, 3], 2)
ARRAYS = {"filters": np.arange(24).reshape(2, 3, 4).T * 1j, "weight": np.array(0.5, np.float32)}


@pytest.fixture(scope="module")
def content(tmp_path_factory):
    path = tmp_path_factory.mktemp("state") / "state.npz"
    saved_state.save(path, saved_state.Learned(SETUP, ARRAYS, Tags()))
    return path.read_bytes()


def same(arrays):
    return arrays.keys() == ARRAYS.keys() and all(
        np.array_equal(arrays[name], array) and arrays[name].dtype == array.dtype
        for name, array in ARRAYS.items()
    )


def test_it_is_a_private_file_that_numpy_reads(tmp_path):
    path = tmp_path / "new" / "state.npz"
    saved_state.save(path, saved_state.Learned(SETUP, ARRAYS, Tags()))
    assert same(saved_state.read(path, SETUP).arrays)
    assert np.array_equal(np.load(path, allow_pickle=False)["filters"], ARRAYS["filters"])
    assert path.stat().st_mode & 0o077 == 0


def test_a_failed_save_leaves_the_old_state(tmp_path, content, monkeypatch):
    path = tmp_path / "state.npz"
    path.write_bytes(content)

    def fail(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="No space"):
        saved_state.save(path, saved_state.Learned(SETUP, {}, Tags()))
    assert path.read_bytes() == content and list(tmp_path.iterdir()) == [path]


@given(st.integers(0, 10_000), st.integers(0, 255), st.booleans())
def test_damage_never_gives_other_numbers(tmp_path_factory, content, place, byte, cut):
    path, place = tmp_path_factory.getbasetemp() / "damaged.npz", place % len(content)
    path.write_bytes(content[:place] + (b"" if cut else bytes([byte]) + content[place + 1 :]))
    try:
        arrays = saved_state.read(path, SETUP).arrays
    except RtbssError:
        return
    assert same(arrays)


def with_member(content, array=None, header=None):
    member, archive = io.BytesIO(), io.BytesIO(content)
    if header:
        np.lib.format.write_array_header_1_0(member, header)
    else:
        np.save(member, array)
    with zipfile.ZipFile(archive, "a") as opened:
        opened.writestr("extra.npy", member.getvalue())
    return archive.getvalue()


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda content: b"", "corrupt"),
        (lambda content: with_member(content, np.array([Path()])), "not numbers"),
        (lambda content: with_member(content, np.array([np.nan])), "NaN"),
        (
            lambda c: with_member(c, header={"descr": "<f8", "fortran_order": False, "shape": (10**12,)}),
            "corrupt",
        ),
        (lambda content: content, "of no use"),  # sound, but not what room keeps
    ],
)
def test_a_useless_file_is_set_aside(tmp_path, content, caplog, spoil, said):
    path = tmp_path / "state.npz"
    path.write_bytes(spoil(content))
    (tmp_path / "state.npz.rejected-1").write_text("an earlier one")
    with rtbss.create("room", channels=4, samplerate=16000) as separator:
        assert not saved_state.restore(path, SETUP, separator)
    assert said in caplog.text and "set aside as state.npz.rejected-2" in caplog.text
    assert not path.exists() and (tmp_path / "state.npz.rejected-1").read_text() == "an earlier one"


@pytest.mark.parametrize(
    "change", [{"method": "newton"}, {"samplerate": 48000}, {"channels": [3, 2, 1, 0]}, {"sources": 3}]
)
def test_another_setup_is_named(tmp_path, content, change):
    (path := tmp_path / "state.npz").write_bytes(content)
    with pytest.raises(RtbssError, match=f"saved with {next(iter(change))}"):
        saved_state.read(path, replace(SETUP, **change))


def test_a_later_format_is_named(tmp_path, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(saved_state, "VERSION", 99)
        saved_state.save(tmp_path / "state.npz", saved_state.Learned(SETUP, ARRAYS, Tags()))
    with pytest.raises(RtbssError, match="format 99"):
        saved_state.read(tmp_path / "state.npz", SETUP)


@pytest.mark.parametrize(("version", "channels"), [(1, [0, 1, 2, 3]), (2, [0, 2])])
def test_a_state_of_each_format_still_separates_at_once(version, channels):
    """Each was saved after the opening of this scene, the second with frame_ms=144. Never remake them."""
    data, unheard = Path(__file__).parent / "data", slice(20 * 16000, 21 * 16000)
    scene = render(voices(2), np.load(data / "room-v1.npy")[:, channels, :2], 16000)
    with rtbss.create("room", channels=len(channels), samplerate=16000) as room:
        room.restore(
            saved_state.read(data / f"state-v{version}.npz", replace(SETUP, channels=channels)).arrays
        )
        assert [talker.output for talker in room.talkers] == [0, 1]
        talkers = room.process(scene.mix[unheard.start :][: 16000 + room.latency])[room.latency :]
    assert improvement(scene.truth[unheard], talkers, scene.mix[unheard]).mean() > 8
