"""Which device a name means, on listings such as systems give that the tests cannot run on."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rtbss import RtbssError
from rtbss.audio.arrays import ARRAYS, recognise
from rtbss.audio.devices import Device, choose, find_again, has_twin, is_settled
from rtbss.audio.host import SERVER
from rtbss.audio.host.portaudio import PortAudio
from rtbss.audio.rotation import find_rotation

XVF = "Echo Cancelling Speakerphone (reSpeaker XVF3800 4-Mic Array)"
BUILT_IN = "Microphone Array (Realtek(R) Audio)"


def windows(monkeypatch, **channels):
    """A laptop with an XVF3800, as PortAudio lists it. `channels` is what each API offers of the array."""
    apis, devices = [], []
    for api in ("MME", "Windows DirectSound", "Windows WASAPI", "Windows WDM-KS"):
        apis.append({"name": api, "default_input_device": len(devices), "default_output_device": -1})
        for name, count in ((BUILT_IN, 2), (XVF, channels.get(api.split()[-1], 6))):
            place = {"index": len(devices), "hostapi": len(apis) - 1, "default_samplerate": 48_000.0}
            counts = {"max_input_channels": count, "max_output_channels": 0}
            devices.append({"name": name[: 31 if api == "MME" else None], **place, **counts})
    listing = SimpleNamespace(query_devices=lambda: devices, query_hostapis=apis.__getitem__)
    monkeypatch.setitem(sys.modules, "sounddevice", listing)
    return [Device(**device) for device in PortAudio().devices()]


@pytest.mark.parametrize(
    ("wanted", "name"),
    [("auto", XVF), ("xvf3800", XVF), ("Echo Cancelling", XVF), ("realtek", BUILT_IN), ("default", BUILT_IN)],
)
def test_on_windows_a_name_means_one_device_through_wasapi(monkeypatch, wanted, name):
    device = choose(windows(monkeypatch), wanted, "input")
    assert (device.name, device.api) == (name, "Windows WASAPI")


def test_an_array_is_known_under_mmes_cut_name_and_taken_through_the_api_that_has_its_channels(monkeypatch):
    assert choose(windows(monkeypatch), f"{XVF[:31]} [MME]", "input").array is ARRAYS["respeaker-xvf3800"]
    assert choose(windows(monkeypatch, WASAPI=2, DirectSound=2), "auto", "input").api == "MME"
    with pytest.raises(RtbssError, match="several"):
        choose(windows(monkeypatch), "array", "input")


def bare(name, index=0, channels=4):
    return Device(index, name, "ALSA", "input", channels, 48_000, default=False)


def served(name, card, channels=4):
    return Device(0, name, SERVER, "input", channels, 48_000, False, card=card, address=name, physical=True)


def test_a_replugged_card_may_change_its_number_but_is_never_taken_for_its_twin():
    ours, moved = bare("Array: USB Audio (hw:1,0)"), bare("Array: USB Audio (hw:2,0)", 5)
    assert choose([ours, moved], "HW:1", "input") == ours
    assert find_again([bare("Other (hw:1,0)"), moved], ours, had_twin=False) == moved
    for first, twin in ((ours, moved), (served("usb-Array", ""), served("usb-Array.2", ""))):
        assert has_twin([first, twin], first)
        with pytest.raises(RtbssError):
            find_again([twin], first, had_twin=True)


def test_a_cards_alsa_name_leads_through_the_server_unless_that_hides_an_arrays_microphones():
    card = "ReSpeaker 4 Mic Array (UAC1.0): USB Audio (hw:1,0)"
    whole, stereo, direct = served("usb", card, 6), served("usb", card, 2), bare(card, channels=6)
    for wanted in ("hw:1", card, "auto"):
        assert is_settled([whole], wanted, "input") and not is_settled([stereo], wanted, "input")
        assert choose([stereo, direct], wanted, "input") == direct
    assert not is_settled([whole], "(hw:1,0) [ALSA]", "input")
    assert choose([whole, direct], "(hw:1,0) [ALSA]", "input") == direct


@pytest.mark.parametrize(
    "name", ["reSpeaker Flex XVF3800 L16K6Ch", "alsa_input.usb-Seeed_reSpeaker_XVF3800_Flex-00.multichannel"]
)
def test_the_flex_does_not_get_the_squares_shape(name):
    assert recognise(name).raw == (2, 3, 4, 5) and recognise(name).positions_mm is None


@given(
    st.sampled_from(["respeaker-6mic-hat", "respeaker-linear-hat"]),
    st.integers(0, 7),
    st.sampled_from([0, 1e-5, 0.3]),
    st.integers(0, 100),
)
def test_a_hat_is_told_from_its_twin_at_any_rotation_whether_or_not_it_plays(name, first, played, seed):
    random, levels = np.random.default_rng(seed), np.full(8, 1e-5)
    levels[list(ARRAYS[name].raw)] = 0.003 * random.uniform(0.8, 1.25, len(ARRAYS[name].raw))
    levels[6:] = played
    block = np.roll(levels * random.standard_normal((1600, 8)) + 0.01, first, axis=1)
    assert find_rotation(block) == (ARRAYS[name], first)


@pytest.mark.parametrize("levels", [[0] * 8, [1] * 8, [1, 1, 0, 1, 1, 1, 0, 0]])
def test_a_muted_or_broken_hat_is_not_guessed_at(levels):
    assert find_rotation(np.random.default_rng(0).standard_normal((1600, 8)) * levels) is None
