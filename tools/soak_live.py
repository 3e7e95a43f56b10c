"""Soak `rtbss live` on private virtual sound cards, and print each target beside what was measured.

    python tools/soak_live.py                      every part, one after another
    python tools/soak_live.py fast slow --together  these two, side by side on their own servers

    delay, pipewire  the delay with defaults, against a plain pass-through, on PulseAudio and on PipeWire
    busy, crowded    lost input and dropouts beside a busy Python thread, and with the other cores full too
    fast, slow       delay and dropouts with clocks 500 ppm apart
    equal            a live recording against a replay of its capture
    unplugs          the time to notice and to recover
    buffers          dropouts at smaller and smaller --buffer-ms
    start            the time to --help and to the first audio

Delays and gaps are measured from outside, by listening to the virtual microphone and loudspeaker.
It needs an idle machine.
"""

import argparse
import os
import re
import signal
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from pathlib import Path

import numpy as np
import soundfile
from scipy.signal import resample_poly

from rtbss import create
from rtbss.lab.demo import demo_scene

sys.path.insert(0, str(Path(__file__).parents[1] / "rig"))
from desktops import STEREO, PipeWire, auxiliary
from helpers import COMMAND, rtbss, spawn
from stopwatch import SETTLE_S, Timeline, judge
from virtual_audio import RATE, Pulse, keep_time

BLOCK = 128
WITH_A_BUSY_THREAD = """
import threading, time
from rtbss.cli import main

def churn():
    while not any(thread.name == "rtbss-engine" for thread in threading.enumerate()):
        time.sleep(0.01)
    while True:
        [{"n": n} for n in range(10_000)]

threading.Thread(target=churn, daemon=True).start()
main()
"""
PASS_THROUGH = f"""
import sys, time, sounddevice

def copy(microphones, loudspeaker, *_):
    loudspeaker[:] = microphones[:, :2]

with sounddevice.Stream({RATE}, {BLOCK}, sys.argv[1:], (4, 2), latency="low", callback=copy):
    print("listening", file=sys.stderr, flush=True)
    time.sleep(1e6)
"""


@cache
def speech():
    """Two synthetic talkers on four microphones, over a hiss that makes every stretch unique."""
    mix = resample_poly(demo_scene().mix, 3, 1, axis=0)
    return (mix + 1e-3 * np.random.default_rng(0).standard_normal(mix.shape)).astype(np.float32)


def talk_into(stream, pace=None, timeline=None):
    """Loop the speech into `stream` until it breaks: as fast as it takes it, or at `pace` frames a second."""

    def talk():
        keep_time()
        began, sent, size = time.monotonic(), 0, BLOCK if pace else RATE
        with suppress(OSError), stream:
            while True:
                block = speech()[sent % len(speech()) :][:size]
                sent += len(block)
                if pace:
                    time.sleep(max(0, began + sent / pace - time.monotonic()))
                    timeline.add(block[:, 0])
                stream.write(block.tobytes())

    speech()
    threading.Thread(target=talk, daemon=True).start()


@contextmanager
def room(kind=Pulse):
    """A server with people talking into mic4, and a folder for files."""
    with kind() as server, tempfile.TemporaryDirectory() as folder:
        if kind is PipeWire:
            server.plug_microphone("mic4", auxiliary(4))
            server.plug_loudspeaker("spk", STEREO)
            server.make_default("source", "mic4")
            server.make_default("sink", "spk")
        talk_into(server.feed("mic4").stdin)
        yield server, Path(folder)


def observe(server, seconds, *arguments, command=COMMAND, microphone=None):
    """Run a program from a microphone to spk. Gives its delays, its gaps and its log."""
    microphone = microphone or Timeline().follow(server.listen("mic4"), 4, 1)
    loudspeaker = Timeline().follow(server.listen("spk"), 2, 2)
    with spawn(*arguments, command=command, env=server.env) as program:
        program.expect("listening")
        began = time.monotonic()
        time.sleep(seconds)
        ended = time.monotonic()
        program.finish(signal.SIGINT)
    return *judge(microphone, loudspeaker, began, ended), program.log


def live(device, *more, method="room"):
    # A gap is digital silence, and so is room's idle output. Just under 1, it does the same work and is not.
    never_silent = ("--set", "postfilter=0.99") if method == "room" else ()
    return ("live", "-i", device, "--play", "spk", "--method", method, *never_silent, *more)


def reported(pattern, log):
    found = re.findall(pattern, log)
    return int(found[-1].replace(",", "")) if found else 0


def dropouts(gaps, log):
    """The worse of what we heard and what rtbss counted."""
    return max(gaps, reported(r"([\d,]+) dropout", log))


def wrong_frames(capture):
    """How many captured frames differ from the speech that was played, bit for bit."""
    with soundfile.SoundFile(capture) as file:
        file.seek(SETTLE_S * RATE)
        position = np.flatnonzero((speech() == file.read(1, "float32")[:, :4]).all(axis=1))[0] + 1
        wrong = 0
        for block in file.blocks(RATE, dtype="float32"):
            played = speech().take(np.arange(position, position + len(block)), axis=0, mode="wrap")
            wrong, position = (
                wrong + np.count_nonzero((block[:, :4] != played).any(axis=1)),
                position + len(block),
            )
    return wrong


def delay(kind, options):
    """The defaults, against a plain sounddevice pass-through at its low latency."""
    with room(kind) as (server, _):
        names = ("mic4", "spk") if kind is Pulse else ("default", "default")
        plain = (sys.executable, "-c", PASS_THROUGH)
        plain_delays, plain_gaps, _ = observe(server, options.seconds / 10, *names, command=plain)
    with room(kind) as (server, _):
        arguments = live("mic4", "--sources", 2, method=options.method)
        delays, gaps, log = observe(server, options.seconds / 10, *arguments)
    plain_ms = np.median(plain_delays)
    with create(options.method, channels=4, samplerate=RATE) as separator:
        allowed = plain_ms + 1000 * separator.latency / RATE + 12
    yield f"median delay in ms (pass-through: {plain_ms:.1f})", np.median(delays), allowed
    yield "least delay in ms", delays.min(), None
    yield "delay in ms, as rtbss reports it", reported(r"delay (\d+) ms", log), None
    yield f"dropouts (pass-through: {plain_gaps})", dropouts(gaps, log), None


def busy(hogs, options):
    """Beside a busy Python thread, and `hogs` programs that each fill a core."""
    with room() as (server, folder), ExitStack() as others:
        for _ in range(hogs):
            others.enter_context(spawn(command=(sys.executable, "-c", "while True: pass")))
        arguments = live("mic4", "--capture", folder / "in.wav")
        loaded = (sys.executable, "-c", WITH_A_BUSY_THREAD)
        delays, gaps, log = observe(server, options.seconds, *arguments, command=loaded)
        wrong = wrong_frames(folder / "in.wav")
    yield "input frames lost, as counted", reported(r"\(([\d,]+) frames?\) was lost", log), 0
    yield "captured frames unlike those played", wrong, 0
    yield "dropouts", dropouts(gaps, log), 4
    yield f"median delay in ms (from {delays.min():.0f} to {delays.max():.0f})", np.median(delays), None


def buffers(options):
    """How low --buffer-ms can go."""
    for buffer_ms in (24, 20, 16, 12, 8, 4):
        with room() as (server, _):
            delays, gaps, log = observe(server, options.seconds / 10, *live("mic4", "--buffer-ms", buffer_ms))
        yield f"dropouts at {buffer_ms} ms (delay {np.median(delays):.1f} ms)", dropouts(gaps, log), None


def equal(options):
    """A live recording against `rtbss replay` of what was captured."""
    with room() as (server, folder):
        heard, said, again = (folder / name for name in ("in.wav", "live.wav", "replay.wav"))
        arguments = ("-i", "mic4", "-o", said, "--capture", heard, "--duration", options.seconds / 10)
        rtbss("live", "-i", "mic4", "-d", 1, env=server.env)  # the run that compiles rounds differently
        log = rtbss("live", *arguments, env=server.env, timeout=None).stderr
        rtbss("replay", heard, "-o", again, timeout=None)
        different = np.count_nonzero(soundfile.read(said)[0] != soundfile.read(again)[0])
    yield "late updates", reported(r"was late ([\d,]+)", log), 0
    yield "samples that differ from replay", different, 0


def drift(ppm, options):
    with Pulse() as server:
        microphone = Timeline()
        server.keep_pipe_open()
        talk_into(server.pipe.open("wb", buffering=0), RATE * (1 + ppm / 1e6), microphone)
        delays, gaps, log = observe(server, options.seconds, *live("pipe4"), microphone=microphone)
    yield (
        f"ms from the median delay of {np.median(delays):.1f}, at worst",
        abs(delays - np.median(delays)).max(),
        5,
    )
    yield "ms between the least and the most delay", np.ptp(delays), None
    yield "dropouts", dropouts(gaps, log), 0


def unplugs(options):
    noticed, recovered = [], []
    with Pulse() as server, spawn(*live("mic4"), env=server.env) as program:
        program.expect("listening")
        for number in range(1, options.unplugs + 1):
            time.sleep(1)
            moment = time.monotonic()
            server.unplug("mic4")
            program.expect("lost mic4", number)
            noticed.append(time.monotonic() - moment)
            time.sleep(number % 5)  # at every stage of the back-off
            listener = server.listen("spk")
            moment = time.monotonic()
            server.replug("mic4")
            talk_into(server.feed("mic4").stdin)
            while abs(np.frombuffer(listener.stdout.read(4096), np.float32)).max() < 1e-4:
                if time.monotonic() > moment + 30:
                    break
            recovered.append(time.monotonic() - moment)
            listener.kill()
        moment = time.monotonic()
        program.finish(signal.SIGINT)
        yield "seconds to end on Ctrl-C", time.monotonic() - moment, 3
    yield f"seconds to say so, worst of {options.unplugs}", max(noticed), 2
    yield f"seconds from replug to sound, worst of {options.unplugs}", max(recovered), 3


def start(options):
    """Medians of five warm starts."""

    def seconds(action):
        times = []
        for _ in range(6):
            moment = time.monotonic()
            times.append(action() - moment)
        return np.median(times[1:])

    def to_first_audio(*arguments):
        with spawn(*arguments, "-o", "-", env=server.env, stdout=-1) as program:
            assert program.stdout.read(1), program.log
            return time.monotonic()

    with room() as (server, folder):
        soundfile.write(folder / "in.wav", speech(), RATE)
        yield "seconds for --help", seconds(lambda: rtbss("--help") and time.monotonic()), 0.3
        yield (
            "seconds to replay's first audio",
            seconds(lambda: to_first_audio("replay", folder / "in.wav")),
            1.5,
        )
        yield "seconds to live's first audio", seconds(lambda: to_first_audio("live", "-i", "mic4")), 1.5
        yield "the same with --play", seconds(lambda: to_first_audio(*live("mic4"))), 1.5


PARTS = {
    "delay": partial(delay, Pulse),
    "pipewire": partial(delay, PipeWire),
    "busy": partial(busy, 0),
    "crowded": partial(busy, len(os.sched_getaffinity(0)) - 1),
    "fast": partial(drift, 500),
    "slow": partial(drift, -500),
    "equal": equal,
    "unplugs": unplugs,
    "buffers": buffers,
    "start": start,
}


def run(part, options):
    met = True
    for what, value, most in PARTS[part](options):
        verdict = (
            "" if most is None else f"  target {most:.4g} or less: {'met' if value <= most else 'MISSED'}"
        )
        print(f"{part:8} {what:52} {value:8.4g}{verdict}", flush=True)
        met &= most is None or value <= most
    return met


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument(
        "--seconds", type=float, default=600, help="delay, pipewire, equal and each buffer get a tenth"
    )
    parser.add_argument("--method", default="room", help="for delay and pipewire")
    parser.add_argument("--unplugs", type=int, default=20)
    parser.add_argument("--together", action="store_true", help="run the parts side by side")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"unknown part {unknown.pop()}: choose from {', '.join(PARTS)}")
    if missing := Pulse.missing() + (PipeWire.missing() if "pipewire" in (options.parts or PARTS) else []):
        parser.error(f"needs {', '.join(missing)}")
    speech()
    with ThreadPoolExecutor(len(PARTS) if options.together else 1) as pool:
        results = list(pool.map(partial(run, options=options), options.parts or PARTS))
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
