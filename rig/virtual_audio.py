"""Private sound servers, so that real PortAudio runs on a machine with no sound card.

Nothing outside the server's own folder is touched. Give `env` to each process that should see its devices.
"""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
from helpers import wait_until

RATE = 48_000
_POSITIONS = [
    *("front-left", "front-right", "rear-left", "rear-right"),
    *("front-center", "lfe", "side-left", "side-right"),
]


def keep_time(thread=0):
    """What stands in for hardware should be on time on a busy machine, if real-time priority is allowed."""
    with suppress(OSError):
        os.sched_setscheduler(thread, os.SCHED_FIFO, os.sched_param(20))


class Server:
    PROGRAMS = ()

    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="rig"))  # short: a socket's path ends at 107 bytes
        self.env = os.environ | {
            "ALSA_CONFIG_PATH": str(self.folder / "asound.conf"),
            "PULSE_SERVER": f"unix:{self.folder}/native",
            "PULSE_COOKIE": str(self.folder / "cookie"),
            "PULSE_CLIENTCONFIG": str(self.folder / "client.conf"),
            "PULSE_CONFIG": str(self.folder / "daemon.conf"),
            "PULSE_RUNTIME_PATH": str(self.folder / "run"),
            "PULSE_STATE_PATH": str(self.folder / "state"),
            "JACK_DEFAULT_SERVER": self.folder.name,
            "JACK_NO_START_SERVER": "1",
            "JACK_NO_AUDIO_RESERVATION": "1",
            "PIPEWIRE_RUNTIME_DIR": str(self.folder),
            "PIPEWIRE_REMOTE": "pipewire-0",
            "XDG_STATE_HOME": str(self.folder / "state"),
        }
        # Debian's PortAudio 19.6 aborts at start-up unless some device is unusable.
        (self.folder / "asound.conf").write_text("pcm.unusable { type asym }\n")
        # With shared memory, PulseAudio 16 can abort when a client leaves a float sink that is recorded.
        (self.folder / "client.conf").write_text("autospawn = no\nenable-shm = no\n")
        self._servers, self._clients = [], []

    @classmethod
    def missing(cls):
        """The programs that are not installed."""
        return [program for program in cls.PROGRAMS if not shutil.which(program)]

    def revive(self):
        self._start(self._command(), self._ready)

    def crash(self):
        while self._servers:
            self._servers[-1].kill()
            self._servers.pop().wait()

    def freeze(self):
        for server in self._servers:
            server.send_signal(signal.SIGSTOP)

    def thaw(self):
        for server in self._servers:
            server.send_signal(signal.SIGCONT)

    def __enter__(self):
        try:
            self.revive()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.thaw()
        for process in (*self._clients, *reversed(self._servers)):
            process.terminate()
            try:
                process.wait(3)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
        for leftover in Path("/dev/shm").glob(f"jack*_{self.folder.name}_*"):
            leftover.unlink(missing_ok=True)
        shutil.rmtree(self.folder)

    def _start(self, command, ready):
        private = dict.fromkeys(("HOME", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME"), str(self.folder))
        buses = dict.fromkeys(("DBUS_SESSION_BUS_ADDRESS", "DBUS_SYSTEM_BUS_ADDRESS"), "disabled:")
        with (self.folder / "server.log").open("a") as log:
            server = subprocess.Popen(
                command, env=self.env | private | buses, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        self._servers.append(server)
        wait_until(lambda: server.poll() is not None or ready(), what=command[0])
        assert server.poll() is None, (self.folder / "server.log").read_text()
        for thread in Path(f"/proc/{server.pid}/task").glob("*"):
            keep_time(int(thread.name))

    def _run(self, *command, check=True):
        return subprocess.run(command, env=self.env, capture_output=True, text=True, check=check, timeout=30)

    def _client(self, *command, **options):
        self._clients.append(subprocess.Popen(command, env=self.env, stderr=subprocess.DEVNULL, **options))
        return self._clients[-1]


class Pulse(Server):
    """Inputs mic4, mic8 and pipe4, and outputs spk (2 channels) and spk4, all at 48 kHz, bit for bit.

    pipe4 has no clock: whoever writes float32 to `pipe` sets its pace. Unlike the servers of
    desktops.py, this one neither remixes nor moves a stream.
    """

    PROGRAMS = ("pulseaudio", "pactl", "paplay", "parec")

    def __init__(self):
        super().__init__()
        self.pipe = self.folder / "pipe4"
        self._channels = {"mic4": 4, "mic8": 8, "spk": 2, "spk4": 4}
        (self.folder / "daemon.conf").write_text(
            "enable-remixing = no\nflat-volumes = no\nrealtime-scheduling = no\nhigh-priority = no\n"
            "rescue-streams = no\n"
        )
        script = [
            f"load-module module-native-protocol-unix socket={self.folder}/native auth-anonymous=1",
            # Streams on the default device move when it goes, so the default is a spare one.
            f"load-module module-null-sink sink_name=spare rate={RATE} norewinds=1",
            "set-default-sink spare",
            "set-default-source spare.monitor",
            *(f"load-module module-null-sink {self._sink(device)}" for device in self._channels),
            f"load-module module-pipe-source source_name=pipe4 file={self.pipe} {_layout(4)}",
        ]
        (self.folder / "server.pa").write_text("\n".join(script) + "\n")
        for device in (*self._channels, "pipe4"):
            self.alias(device, device)

    def alias(self, name, device):
        """Offer `device` to PortAudio as `name`, which may hold spaces."""
        direction = "playback" if device.startswith("spk") else "capture"
        target = f"{device}.monitor" if device.startswith("mic") else device
        with (self.folder / "asound.conf").open("a") as config:
            config.write(
                f'pcm."{name}" {{ type asym; {direction}.pcm {{ type pulse; device "{target}" }} }}\n'
            )

    def plug(self, device, channels):
        """Add a device of our own, whose name starts with mic or spk. `alias` then shows it to PortAudio."""
        self._channels[device] = channels
        self.replug(device)

    def unplug(self, device):
        modules = self._run("pactl", "list", "short", "modules").stdout.splitlines()
        module = next(line.split()[0] for line in modules if f"sink_name={device} " in line)
        self._run("pactl", "unload-module", module)

    def replug(self, device):
        self._run("pactl", "load-module", "module-null-sink", *self._sink(device).split())

    def play(self, device, path):
        """Start playing a sound file into a microphone. Gives the process."""
        return self._client(
            "paplay", "-d", device, "--no-remap", "--no-remix", "--latency-msec=500", str(path)
        )

    def feed(self, device):
        """Start a process that plays the float32 on its `stdin` into a microphone."""
        options = ("--latency-msec=1000", *self._raw(device))
        return self._client("paplay", "-d", device, *options, stdin=subprocess.PIPE)

    def listen(self, device, stdout=subprocess.PIPE):
        """Start a process that puts what a device carries on its `stdout`, as float32."""
        options = ("--latency-msec=20", *self._raw(device))
        return self._client("parec", "-d", f"{device}.monitor", *options, stdout=stdout)

    def keep_pipe_open(self):
        """pipe4 takes audio only while someone listens."""
        self._client("parec", "-d", "pipe4", stdout=subprocess.DEVNULL)

    def record(self, device, path):
        """Start recording what a device carries; `recorded` reads it. Gives the process."""
        with Path(path).open("wb") as file:
            return self.listen(device, file)

    def recorded(self, device, path):
        samples, channels = np.fromfile(path, np.float32), self._channels[device]
        return samples[: len(samples) // channels * channels].reshape(-1, channels)

    def _raw(self, device):
        channels = self._channels[device]
        layout = (f"--rate={RATE}", f"--channels={channels}", f"--channel-map={_positions(channels)}")
        return ("--raw", "--format=float32le", *layout)

    def _sink(self, device):
        return f"sink_name={device} {_layout(self._channels[device])} norewinds=1"

    def _command(self):
        (self.folder / "native").unlink(missing_ok=True)
        self.pipe.unlink(missing_ok=True)
        options = ("--daemonize=no", "--use-pid-file=no", "--exit-idle-time=-1")
        return ["pulseaudio", "-n", "-F", str(self.folder / "server.pa"), *options]

    def _ready(self):
        return self._run("pactl", "get-source-mute", "pipe4", check=False).returncode == 0


class Jack(Server):
    """One device, `system`, with 8 silent inputs and 8 outputs. Unlike PulseAudio, it reports lost input."""

    PROGRAMS = ("jackd", "jack_lsp")

    def __init__(self, period=256):
        super().__init__()
        self._period = period

    def _command(self):
        driver = ("-d", "dummy", "-r", str(RATE), "-p", str(self._period), "-C", "8", "-P", "8")
        return ["jackd", "-n", self.folder.name, "-r", *driver]

    def _ready(self):
        return self._run("jack_lsp", check=False).returncode == 0


def _positions(channels):
    return ",".join(_POSITIONS[:channels])


def _layout(channels):
    return f"format=float32le rate={RATE} channels={channels} channel_map={_positions(channels)}"
