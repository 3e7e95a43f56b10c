"""rtbss.separate and its streaming form, for every method but `room`."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mixtures import MIXING, RATE, bursts, crossing_bands, hear, leak, worst_snr

import rtbss
from rtbss import offline
from rtbss.lab.demo import demo_scene
from rtbss.lab.voices import voices
from rtbss.offline.recording import Recording

MATRIX_METHODS = ["block-likelihood", "mutual-information", "tfd", "sobi"]
matrix_methods = pytest.mark.parametrize("method", MATRIX_METHODS)
every_method = pytest.mark.parametrize("method", [*MATRIX_METHODS, "gradient", "newton", "block-jd"])


def speech(count, seconds=10):
    sources = voices(count, RATE, seconds).astype(float)
    return sources / sources.std(0)


@every_method
def test_the_opening_second_is_as_clean_as_the_rest(method):
    mix, truth = hear(speech(3), 3)
    out = rtbss.separate(mix, RATE, method)
    assert out.dtype == np.float32 and out.shape == truth.shape
    assert worst_snr(truth[:RATE], out[:RATE]) > 20 and worst_snr(truth, out) > 22


@matrix_methods
@pytest.mark.parametrize("level", [1e-6, 1e5])
def test_spare_dead_and_duplicate_channels_and_bad_samples(method, level):
    mix, truth = hear(speech(2), 4, noise_db=-50)
    mix = np.column_stack([0 * mix[:, 0], mix, mix[:, 1]]) * level
    mix[100] = np.nan
    assert worst_snr(truth[101:], rtbss.separate(mix, RATE, method, 2)[101:] / level) > 28


@matrix_methods
def test_complex_signals_at_any_rate(method):
    spectra = np.fft.fft(speech(2), axis=0)
    spectra[len(spectra) // 2 :] = 0
    sources, mixing = np.fft.ifft(spectra, axis=0), MIXING[:3, :2] * np.exp(1j * np.arange(6).reshape(3, 2))
    out = rtbss.separate(sources @ mixing.T, 4000, method, 2)
    assert out.dtype == np.complex64 and worst_snr(sources * mixing[0], out) > 28


def test_the_block_likelihood_solves_its_estimating_equations():
    mix = hear(bursts(2, 3), 3)[0]
    blocks = (mix @ offline.identify(mix, RATE, "block-likelihood", block_ms=125).T).reshape(16, -1, 3)
    covariances = np.array([np.cov(block.T) for block in blocks])
    assert np.allclose(
        (covariances / covariances.diagonal(0, 1, 2)[:, :, None]).mean(0), np.eye(3), atol=1e-5
    )


def test_mutual_information_solves_equation_14():
    mix = hear(bursts(2, 3), 3)[0]
    out = mix @ offline.identify(mix, RATE, "mutual-information", window_ms=125).T
    kernel = np.sin(np.pi * np.arange(1, 1001) / 1001) ** 2
    covariances = np.array([np.cov(out[t : t + 1000].T, aweights=kernel) for t in range(0, 15_001, 500)])
    assert np.allclose(
        (covariances / covariances.diagonal(0, 1, 2)[:, :, None]).mean(0), np.eye(3), atol=1e-5
    )


def test_tfd_separates_sources_of_constant_level_and_equal_spectrum():
    mix = hear(crossing_bands(4), 2)[0]
    assert leak(offline.identify(mix, RATE, "tfd") @ MIXING[:2, :2]) < 0.02


@every_method
@pytest.mark.parametrize("frames", [0, 1, 31, 32, 33, 70, 300])
def test_a_few_frames_or_silence_come_through(method, frames):
    for mix in (
        np.random.default_rng(0).standard_normal((frames, 4)),
        np.zeros((frames, 4)),
        np.ones((frames, 4)),
    ):
        out = rtbss.separate(mix, RATE, method, 2)
        assert out.shape == (frames, 2) and np.isfinite(out).all()


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 90), max_size=12), st.integers(1, 40), st.integers(1, 120))
def test_windows_do_not_depend_on_how_the_recording_is_cut(sizes, length, hop):
    signal = np.arange(2.0 * sum(sizes)).reshape(-1, 2)
    recording = Recording(lambda: np.split(signal, np.cumsum(sizes, dtype=int)), 2, RATE)
    windows = [window.T.tolist() for batch in recording.windows(length, hop) for window in batch]
    assert windows == [signal[t : t + length].tolist() for t in range(0, len(signal) - length + 1, hop)]


@every_method
def test_the_stream_gives_what_separate_gives(method):
    mix = hear(speech(2, 3), 3)[0].astype(np.float32)
    blocks = offline.separate_stream(lambda: iter(np.array_split(mix, 37)), 3, RATE, method, 2)
    assert np.allclose(np.concatenate(list(blocks)), rtbss.separate(mix, RATE, method, 2), atol=1e-3)


@matrix_methods
def test_a_long_recording_is_never_held_in_memory(method):
    clip = np.array_split(hear(speech(2), 5)[0].astype(np.float32), 4)
    rtbss.separate(clip[0], RATE, method, 2)
    tracemalloc.start()
    frames = sum(map(len, offline.separate_stream(lambda: iter(clip * 120), 5, RATE, method, 2)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert frames == 1200 * RATE and peak < 40e6  # the recording is 192 MB


class Late(rtbss.Separator):
    def prepare(self):
        self.latency = 70
        self.held = np.zeros((70, self.channels), np.float32)

    def separate(self, block):
        out, self.held = np.split(np.concatenate([self.held, block]), [len(block)])
        return out


@pytest.mark.parametrize("frames", [0, 20, 500])
def test_a_plug_ins_latency_is_taken_out(frames):
    mix = np.random.default_rng(0).standard_normal((frames, 2)).astype(np.float32)
    blocks = offline.separate_stream(lambda: np.array_split(mix, 11), 2, RATE, Late)
    assert np.array_equal(np.concatenate([mix[:0], *blocks]), mix)


@pytest.mark.parametrize("method", ["sobi", "newton"])
def test_only_a_room_recording_is_pointed_to_room(method, caplog):
    rtbss.separate(hear(speech(2), 3)[0], RATE, method)
    assert "'room'" not in caplog.text
    rtbss.separate(demo_scene(seconds=5).mix, 16000, method)
    assert "'room'" in caplog.text


@pytest.mark.parametrize(
    ("mix", "arguments", "message"),
    [
        (np.zeros(99), {}, "shaped"),
        (np.zeros((2, 999)), {}, r"shaped \(frames, channels\)"),
        (np.zeros((99, 1)), {}, "at least 2 channels"),
        (np.zeros((99, 2)), {"sources": 3}, "3 sources from 2 channels"),
        (np.zeros((99, 2)), {"method": "sobbi"}, "did you mean 'sobi'"),
        (np.zeros((99, 2)), {"lag": 3}, "did you mean 'lags'"),
        (np.zeros((99, 2)), {"samplerate": 0}, "sample rate"),
        (np.zeros((99, 2), complex), {"method": "newton"}, "takes real audio"),
        ([["a", "b"]], {}, "numbers"),
    ],
)
def test_refusals(mix, arguments, message):
    with pytest.raises(rtbss.RtbssError, match=message):
        rtbss.separate(mix, **{"samplerate": RATE, "method": "sobi"} | arguments)


def test_the_stream_refuses_before_it_reads():
    with pytest.raises(rtbss.RtbssError, match="unknown option"):
        offline.separate_stream(None, 2, RATE, "newton", colour="red")
