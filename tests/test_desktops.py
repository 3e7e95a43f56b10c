"""PipeWire, and PulseAudio with its remixing, with a tone on each channel."""

import signal
import time
from pathlib import Path

import numpy as np
import pytest
import soundfile
from desktops import STEREO, USB_SURROUND, auxiliary
from helpers import refusal, rtbss, spawn, wait_until
from stand_ins import install_delay
from virtual_audio import RATE

from rtbss.audio.base import DeviceUnavailable
from rtbss.audio.capture import DeviceInput
from rtbss.audio.follower import Follower
from rtbss.audio.playback import DeviceOutput

PITCHES = np.array([300, 500, 700, 900, 1100, 1300, 1500, 1700])
RESPEAKER = "ReSpeaker 4 Mic Array (UAC1.0) Analog Surround 5.1"
SILENT = -1


@pytest.fixture(autouse=True)
def at_the_desktop(desktop, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, value in desktop.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("PYTHONPATH", install_delay(tmp_path)["PYTHONPATH"])


def tones(numbers, seconds):
    """Tone n on each channel, or silence."""
    numbers = np.array(numbers)
    second = (
        0.1 * np.sin(2 * np.pi * np.outer(np.arange(RATE), PITCHES[numbers]) / RATE) * (numbers != SILENT)
    )
    return np.tile(second.astype(np.float32), (seconds, 1))


def sing(desktop, microphone, numbers):
    """Start these tones at a microphone."""
    return desktop.loop(microphone, tones(numbers, 1))


def tones_in(audio, rate=RATE):
    """For each channel, the tones that it has down to -40 dB. A gap here or there does not count."""
    span = rate // 20
    pieces = audio[: len(audio) // span * span].reshape(-1, span, audio.shape[1])
    pieces = pieces[abs(pieces).max(axis=(1, 2)) > 1e-4]
    spectra = abs(np.fft.rfft(pieces * np.hanning(span)[:, None], axis=1))[:, PITCHES // 20] * 4 / span
    return [np.flatnonzero(channel > 0.001).tolist() for channel in np.median(spectra, axis=0).T]


def alone(numbers):
    return [[] if number == SILENT else [number] for number in numbers]


def hear(read, rate=RATE):
    """The tones in the next quarter second of sound."""
    blocks = []

    def enough():
        blocks.append(read())
        return sum(len(block) for block in blocks if block.any()) > rate // 4

    wait_until(enough, timeout=25, what="sound")
    return tones_in(np.concatenate(blocks), rate)


@pytest.mark.parametrize(
    ("positions", "names"),
    [
        (auxiliary(4), ["some inter", "default", "server"]),
        (USB_SURROUND, ["card", "default"]),
        ("rear-left,front-left,lfe,aux0,side-left,front-right,aux5,aux1", ["card"]),
    ],
    ids=["aux", "5.1", "mixed"],
)
def test_each_channel_is_captured_alone_by_name_and_through_the_default(desktop, positions, names):
    numbers = range(positions.count(",") + 1)
    desktop.plug_microphone("built_in", STEREO)
    desktop.plug_microphone("card", positions, "Some Interface")
    desktop.make_default("source", "card")
    sing(desktop, "card", numbers)
    for name in names:
        with DeviceInput(name) as source:
            source.start()
            assert hear(source.read) == alone(numbers), name


@pytest.mark.parametrize("positions", [auxiliary(4), USB_SURROUND], ids=["aux", "5.1"])
def test_each_talker_is_played_on_its_own_channel_alone(desktop, positions):
    width = positions.count(",") + 1
    desktop.plug_loudspeaker("card", positions)
    desktop.make_default("sink", "card")
    for name, channels in (("card", [3, 0, 2]), ("default", [1, 2, 3])):
        recorder = desktop.record("card", "played")
        with DeviceOutput(name, RATE, 3, channels, buffer_ms=100) as output:
            output.write(tones([0, 1, 2], 1)[: RATE // 2])
        wait_until(lambda: Path("played").stat().st_size > 4 * width * RATE // 3)
        recorder.terminate()
        recorder.wait()
        played = np.fromfile("played", np.float32)
        played = played[: len(played) // width * width].reshape(-1, width)
        wanted = [channels.index(each) if each in channels else SILENT for each in range(width)]
        assert tones_in(played) == alone(wanted), name


@pytest.mark.parametrize("name", ["card", "default"])
def test_no_other_device_is_ever_heard_in_place_of_the_first(desktop, name):
    desktop.plug_loudspeaker("spk", STEREO)
    desktop.plug_microphone("built_in", auxiliary(4))
    desktop.plug_microphone("card", auxiliary(4))
    desktop.make_default("source", "card")
    sing(desktop, "built_in", [4, 5, 6, 7])
    singer = sing(desktop, "card", [0, 1, 2, 3])
    with DeviceInput(name) as source:
        source.start()
        desktop.make_default("source", "built_in")
        [stream] = desktop.listeners()
        desktop.pactl("move-source-output", stream, "built_in", check=False)
        assert hear(source.read) == alone([0, 1, 2, 3])
        singer.kill()
        desktop.unplug("card")
        wait_until(lambda: len(source.read()) and source.lost, what="the unplug to be noticed")
        lost = source.lost
        while source.lost < lost + RATE * 0.7:  # several tries to reopen
            assert not source.read().any() and not source.connected
        assert not desktop.listeners()
        desktop.plug_microphone("card", auxiliary(4))
        sing(desktop, "card", [3, 2, 1, 0])
        assert hear(source.read) == alone([3, 2, 1, 0])


def test_no_other_loudspeaker_plays_in_place_of_unplugged_headphones(desktop):
    desktop.plug_loudspeaker("built_in", STEREO)
    desktop.plug_loudspeaker("headphones", STEREO)
    desktop.make_default("sink", "headphones")
    desktop.record("built_in", "played")
    with DeviceOutput("default", RATE, 2) as output:
        output.write(tones([0, 1], 2))
        desktop.unplug("headphones")
        wait_until(lambda: not output.connected, what="the unplug to be noticed")
        output.write(tones([0, 1], 1))
    assert not np.fromfile("played", np.float32).any()


def test_a_loudspeakers_monitor_is_never_taken_for_a_microphone_but_can_be_named(desktop):
    desktop.plug_loudspeaker("spk", STEREO, RESPEAKER)
    desktop.make_default("sink", "spk")
    for name in ("auto", "default", "server", "ReSpeaker"):
        with pytest.raises(DeviceUnavailable, match="no microphone"):
            DeviceInput(name)
    reference, began, taken = Follower("default.monitor", 16_000), time.monotonic(), 0

    def read():
        nonlocal taken
        taken += (frames := round((time.monotonic() - began) * 16_000) - taken)
        return reference.take(frames)

    try:
        reference.start()
        with DeviceOutput("spk", RATE, 2, buffer_ms=100) as output:
            output.write(tones([2, 5], 2))
            assert hear(read, 16_000) == alone([2, 5])
    finally:
        reference.close()


def test_live_with_no_flags_takes_a_known_array_that_was_just_listed(desktop, tmp_path):
    (tmp_path / "sounddevice.py").write_text("raise OSError('a server needs no PortAudio')")
    desktop.plug_microphone("built_in", STEREO)
    desktop.plug_microphone("usb", USB_SURROUND, RESPEAKER)
    desktop.make_default("source", "built_in")
    [row] = (row for row in rtbss("devices").stdout.splitlines() if row.startswith("  usb "))
    assert "6 channels" in row and RESPEAKER in row and "raw channels 1-4" in row
    with spawn("live", "-m", "delay", "--capture", "in.wav") as command:
        assert "at 16 kHz" in command.expect("listening to usb")
        sing(desktop, "usb", range(6))
        wait_until(lambda: np.count_nonzero(soundfile.read("in.wav")[0][:, 0]) > 8000)
        assert command.finish(signal.SIGINT) == 0
    captured = soundfile.read("in.wav")[0]
    assert tones_in(captured[:, :4], 16_000) == alone([1, 2, 3, 4])


@pytest.mark.parametrize("microphones", [6, 4], ids=["circle", "line"])
def test_a_hats_microphones_are_found_wherever_its_driver_starts(desktop, microphones):
    def plug(first):
        desktop.plug_microphone("hat", auxiliary(8), "Built-in Audio", card="seeed-8mic-voicecard")
        singer = sing(desktop, "hat", np.roll([*range(microphones), *[SILENT] * (8 - microphones)], first))
        desktop.wait_for_sound("hat")
        return singer

    singer = plug(2)
    with DeviceInput(references=None) as source:
        assert (source.channels, source.references) == (microphones, 2)
        assert len(source.positions_mm or ()) == (6 if microphones == 6 else 0)
        source.start()
        assert hear(source.read) == alone([*range(microphones), SILENT, SILENT])
        singer.kill()
        desktop.unplug("hat")
        wait_until(lambda: len(source.read()) and source.lost, what="the unplug to be noticed")
        plug(6)
        assert hear(source.read) == alone([*range(microphones), SILENT, SILENT])


@pytest.mark.parametrize("desktop", ["pipewire"], indirect=True)
def test_a_default_that_cannot_be_pinned_to_a_card_is_refused(desktop, monkeypatch):
    desktop.plug_microphone("card", auxiliary(4))
    monkeypatch.setenv("PULSE_SERVER", f"unix:{desktop.folder}/absent")
    assert "pipewire-pulse" in refusal("live", "-m", "delay")


def test_a_late_host_is_a_dropout_that_grows_the_buffer(desktop):
    desktop.plug_loudspeaker("spk", STEREO)
    with DeviceOutput("spk", RATE, 2) as output:
        began, sent, host = time.monotonic(), 0, output._link._host._process

        def keep_up(seconds):
            nonlocal sent
            until = time.monotonic() + seconds
            while time.monotonic() < until:
                time.sleep(0.004)
                sent += (frames := round((time.monotonic() - began) * RATE) - sent)
                output.write(np.full((frames, 2), 0.1, np.float32))

        keep_up(0.3)
        dropouts = output.dropouts
        host.send_signal(signal.SIGSTOP)
        keep_up(0.15 + output.delay)
        host.send_signal(signal.SIGCONT)
        wait_until(lambda: keep_up(0.1) or (output.dropouts > dropouts and output.delay > 0.035), timeout=25)
