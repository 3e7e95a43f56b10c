import ctypes.util
import os
import re

import browser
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


@pytest.fixture(scope="module")
def chromium():
    if not browser.find():
        pytest.skip("needs chromium")
    with browser.chromium() as chromium:
        yield chromium


@pytest.fixture
def visit(chromium):
    """Opens a link. Any script error, breach of the page's policy or request elsewhere fails the test."""
    faults = []

    def visit(link, ears=False, **options):
        page = chromium.new_page(bypass_csp=ears, **options)
        page.set_default_timeout(60_000)
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
        site = re.split("[?#]", link)[0]
        page.on(
            "request",
            lambda each: each.url.removeprefix("blob:").startswith((site, "data:")) or faults.append(each),
        )
        if ears:
            page.add_init_script(browser.EARS)
        page.goto(link)
        return page

    yield visit
    for context in chromium.contexts:
        context.close()
    assert not faults
