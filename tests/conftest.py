import ctypes.util
import os

import pytest
from desktops import PipeWire, RemixingPulse
from hypothesis import HealthCheck, settings
from virtual_audio import Jack, Pulse

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")

_PULSE = "pulseaudio pulseaudio-utils libasound2-plugins"


def _serve(kind, packages):
    if kind.missing() or not ctypes.util.find_library("portaudio"):
        pytest.skip(f"needs libportaudio2 {packages}")
    with kind() as server:
        yield server


@pytest.fixture
def pulse():
    yield from _serve(Pulse, _PULSE)


@pytest.fixture(params=["pulseaudio", "pipewire"])
def desktop(request):
    """Each sound server as a desktop runs it, with no cards yet."""
    if request.param == "pipewire":
        yield from _serve(PipeWire, "pipewire pipewire-pulse pipewire-alsa wireplumber pulseaudio-utils")
    else:
        yield from _serve(RemixingPulse, _PULSE)


@pytest.fixture
def jack():
    yield from _serve(Jack, "jackd2")
