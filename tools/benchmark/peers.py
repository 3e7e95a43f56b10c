"""The other tools, each called as well as we know how. They take and give (frames, channels)."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

_AEC3_LAG_MS = 8


def _transform(samplerate, frame_s, overlap):
    from scipy.signal import ShortTimeFFT, get_window

    size = round(frame_s * samplerate)
    return ShortTimeFFT(get_window("hann", size), size // overlap, samplerate)


def oobss(mix, samplerate, sources, frame_s, overlap, forget):
    """On-line AuxIVA, with an output per microphone. Tuned, as its defaults give NaN or nothing."""
    from oobss import OnlineAuxIVA

    transform = _transform(samplerate, frame_s, overlap)
    frames = transform.stft(mix.T).T
    model = OnlineAuxIVA(mix.shape[1], frames.shape[1], forget=forget, inner_iter=1, cov_scale=1.0)
    separated = np.array([model.process_frame(frame) for frame in frames])
    return transform.istft(separated.T, k1=len(mix)).T


def ilrma(mix, samplerate, sources):
    """Sees the whole recording, on four microphones unless there are more sources."""
    from pyroomacoustics.bss import ilrma

    microphones = mix[:, : max(4, sources)].astype(float)
    transform = _transform(samplerate, 0.256, 4)
    frames = transform.stft(microphones.T).T
    np.random.seed(0)  # noqa: NPY002 (it draws its start from the global generator)
    return transform.istft(ilrma(frames, n_iter=50).T, k1=len(mix)).T


def aec3(mix, samplerate, sources, references):
    """WebRTC's echo canceller and suppressor, on the first microphone and the references' mean."""
    from pywebrtc_audio import EchoCanceller

    heard, played = mix[:, 0].copy(), mix[:, -references:].mean(1)
    cleaned = np.concatenate(_in_blocks(EchoCanceller(samplerate).process, heard, played, samplerate))
    return np.tile(np.roll(cleaned, -samplerate * _AEC3_LAG_MS // 1000), (sources, 1)).T


def canceller(mix, samplerate, sources, references):
    """Our own canceller with nothing after it, on every microphone, and called as AEC3 is."""
    from rtbss.separators.echo import Canceller

    heard, played = mix[:, :-references].copy(), mix[:, -references:].copy()
    blocks = _in_blocks(Canceller(heard.shape[1], references, samplerate).process, heard, played, samplerate)
    return np.tile(np.concatenate([cleaned for cleaned, _ in blocks])[:, 0], (sources, 1)).T


def _in_blocks(process, heard, played, samplerate):
    size = samplerate // 100
    return [process(heard[at : at + size], played[at : at + size]) for at in range(0, len(heard), size)]


class Peer(NamedTuple):
    module: str
    delay_ms: float | None
    separate: Callable
    """Takes the mixture, its sample rate and the number of sources. Cancellers also count references."""


PEERS = {
    "oobss-256ms": Peer("oobss", 256, partial(oobss, frame_s=0.256, overlap=4, forget=0.98)),
    "oobss-8ms": Peer("oobss", 8, partial(oobss, frame_s=0.008, overlap=2, forget=0.999)),
    "ilrma": Peer("pyroomacoustics", None, ilrma),
    "aec3": Peer("pywebrtc_audio", _AEC3_LAG_MS, aec3),
    "canceller": Peer("rtbss.separators.echo", 0, canceller),
}
