import threading

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from simulated_device import callback_for

from rtbss.audio.header import GAPS, MISSED, OVERFLOWS
from rtbss.audio.ring import Ring


def ring_of(capacity, columns, device_width):
    return Ring(bytearray(Ring.size(capacity, len(columns))), columns, device_width)


def numbered(start, frames, width):
    return (1 + np.arange(start * width, (start + frames) * width, dtype=np.float32)).reshape(-1, width)


@given(st.integers(4, 64), st.integers(1, 4), st.lists(st.tuples(st.booleans(), st.integers(0, 100))))
def test_every_frame_comes_out_in_its_place_or_is_counted_as_silence(capacity, width, steps):
    ring, written, read = ring_of(capacity, list(range(width)), width), 0, 0
    for writing, frames in steps:
        if writing:
            ring.put(numbered(written, frames, width))
            written += frames
        else:
            block, missing = ring.take(frames)
            positions = np.arange(read, read + frames)
            there = block.any(axis=1)
            assert np.array_equal(block[there], numbered(read, frames, width)[there])
            assert missing == np.count_nonzero(~there)
            assert there[(positions < written) & (positions >= written - capacity * 3 // 4)].all()
            read += frames
        assert ring.fill == written - read


def test_a_racing_producer_never_shows_a_torn_frame():
    ring, total = ring_of(4096, [0, 1], 2), 4_000_000
    capture, audio = callback_for("input", ring), numbered(0, total, 2)
    producer = threading.Thread(target=lambda: [capture(block) for block in np.split(audio, 2000)])
    producer.start()
    read = whole = 0
    while read < total:
        block, missing = ring.take(ring.fill)
        assert np.array_equal(block[missing:], audio[read + missing : read + len(block)])
        assert not block[:missing].any()
        read, whole = read + len(block), whole + len(block) - missing
    producer.join()
    assert whole >= 3072


def test_the_capture_callback_picks_channels_and_counts_overflows():
    ring = ring_of(64, [4, 1], 6)
    capture = callback_for("input", ring)
    capture(numbered(0, 5, 6))
    capture(numbered(5, 5, 6), flags=2)
    assert np.array_equal(ring.take(10)[0], numbered(0, 10, 6)[:, [4, 1]])
    assert ring[OVERFLOWS] == 1


def test_the_playback_callback_keeps_time_through_a_gap_and_counts_it_once():
    ring = ring_of(64, [2], 3)
    play = callback_for("output", ring)

    def played():
        block = play(np.full((4, 3), np.nan, np.float32))
        assert not block[:, :2].any()
        return block[:, 2].tolist()

    assert played() == [0, 0, 0, 0]
    ring.pad(1 - ring.fill)
    ring.put(numbered(0, 5, 1))
    assert played() + played() + played() == [0, 1, 2, 3, 4, 5, 0, 0, 0, 0, 0, 0]
    ring.put(numbered(5, 10, 1))
    assert played() == [12, 13, 14, 15]
    assert (ring[GAPS], ring[MISSED]) == (1, 6)


def test_a_callback_ignores_the_upper_half_of_a_register_as_windows_leaves_it_unset():
    ring = ring_of(64, [0], 1)
    callback_for("input", ring)(numbered(0, 5, 1), stray_bits=1 << 32)
    assert ring.fill == 5
