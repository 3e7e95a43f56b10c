"""How far behind the microphone the page plays, and whether open pages cost the engine any audio.

Runs `rtbss live --web` and Chromium on one virtual sound card. The microphones are its channels 2 to 5
and the browser plays into 0 and 1, so that one recording holds both on the same clock.
"""

import argparse
import signal
import sys
import time
from pathlib import Path

import numpy as np
import soundfile

sys.path.insert(0, str(Path(__file__).parents[1] / "rig"))

from browser import chromium
from helpers import spawn
from virtual_audio import RATE, Pulse

from rtbss.lab.demo import demo_scene
from rtbss.web.client import Client

SETTLE_S = 4


def microphones(seconds):
    """The demo's room at the card's rate, over a hiss that leaves no silence to misread."""
    scene = demo_scene()
    mix = np.fft.irfft(np.fft.rfft(scene.mix, axis=0), len(scene.mix) * RATE // scene.samplerate, axis=0)
    mix = np.resize(mix * RATE / scene.samplerate, (round(seconds * RATE), 4))
    return np.pad(mix + np.random.default_rng(0).normal(0, 1e-3, mix.shape), ((0, 0), (2, 2)))


def delays_ms(spoken, heard):
    """For each half second, the lag of up to a second at which the two agree, if they clearly do."""
    found = []
    for start in range(RATE, len(heard) - RATE // 2, RATE // 2):
        before = np.fft.rfft(spoken[start - RATE : start + RATE // 2], 2 * RATE)
        after = np.fft.rfft(heard[start : start + RATE // 2], 2 * RATE)
        agreement = np.fft.irfft(np.sign(before * after.conj()))[: RATE + 1]
        if agreement.max() > 10 * agreement.std():
            found.append(RATE - agreement.argmax())
    return np.array(found) * 1000 / RATE


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--method", default="room")
    parser.add_argument("--stuck-pages", type=int, default=0, help="more pages, whose scripts are paused")
    options = parser.parse_args()
    with Pulse() as card:
        source, recording = card.folder / "room.wav", card.folder / "both.raw"
        soundfile.write(source, microphones(options.seconds + SETTLE_S + 5), RATE, "FLOAT")
        flags = ["--input", "mic8", "--channels", "2-5", "--samplerate", RATE, "--method", options.method]
        # Playwright mutes the browser unless it is told not to.
        audible = {"env": card.env | {"PULSE_SINK": "mic8"}, "ignore_default_args": ["--mute-audio"]}
        with spawn("live", *flags, "--listen", 0, env=card.env) as live, chromium(**audible) as browser:
            link = live.expect("#token=").split()[-1]
            client = Client(link.partition("/#")[0], card.folder / "state" / "rtbss" / "token")
            pages = [browser.new_page() for _ in range(1 + options.stuck_pages)]
            for page in pages:
                page.goto(link)
                page.wait_for_selector(".lane")
                if page is not pages[0]:
                    debugger = page.context.new_cdp_session(page)
                    debugger.send("Debugger.enable")
                    debugger.send("Debugger.pause")
            card.play("mic8", source)
            pages[0].get_by_role("button", name="Listen to Mixture").click()
            time.sleep(SETTLE_S)
            card.record("mic8", recording)
            time.sleep(options.seconds)
            both, status = card.recorded("mic8", recording), client.status()
            live.finish(signal.SIGINT)
    delays = delays_ms(both[:, 2], both[:, 0])
    if not len(delays):
        sys.exit("the page played nothing that the microphones had heard")
    print(f"half seconds measured          {len(delays):5} of {2 * len(both) // RATE - 2}")
    silent = np.convolve(both[:, 0] == 0, np.ones(16), "same") == 16
    print(f"behind the microphone, median  {np.median(delays):5.0f} ms   target: at most 150")
    print(f"behind the microphone, worst   {delays.max():5.0f} ms")
    print(f"  of which inside rtbss        {status['delay_ms']:5.0f} ms")
    print(f"gaps in the listening          {np.count_nonzero(np.diff(silent.astype(int)) > 0):5}")
    print(f"input frames lost              {status['lost_frames']:5}      target: 0")


if __name__ == "__main__":
    main()
