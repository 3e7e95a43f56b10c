"""Private sound servers that behave as a desktop's do: they remix, and move streams off a lost card.

Both start with no cards. A microphone is a real source, fed from a sink of the same name plus `_feed`.
"""

import json
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

from helpers import wait_until
from virtual_audio import RATE, Server

STEREO = "front-left,front-right"
USB_SURROUND = "front-left,front-right,front-center,lfe,rear-left,rear-right"


def auxiliary(channels):
    """The map of PipeWire's Pro Audio profile."""
    return ",".join(f"aux{channel}" for channel in range(channels))


class _Desktop(Server):
    def __init__(self):
        super().__init__()
        self._maps, self._modules = {}, {}

    def plug_microphone(self, name, positions, description=None, card=None):
        self._maps[name] = positions
        self._load_sink(f"{name}_feed", auxiliary(positions.count(",") + 1), "device.description=feed")
        self._load_source(name, f"device.description='{description or name}' alsa.card_name='{card or name}'")

    def plug_loudspeaker(self, name, positions, description=None):
        self._load_sink(name, positions, f"device.description='{description or name}' device.api=alsa")

    def unplug(self, name):
        for each in (name, f"{name}_feed"):
            if module := self._modules.pop(each, None):
                self.pactl("unload-module", module)

    def make_default(self, kind, name):
        """`kind` is source or sink."""
        self.pactl(f"set-default-{kind}", name)
        wait_until(lambda: self.pactl(f"get-default-{kind}") == name, what="the new default")

    def feed(self, microphone):
        """Start a process that plays the float32 on its `stdin` into a microphone."""
        options = (*self._intact(f"{microphone}_feed"), "-d", f"{microphone}_feed", "--latency-msec=500")
        return self._client("paplay", *options, stdin=subprocess.PIPE, bufsize=0)

    def loop(self, microphone, audio):
        """Start playing `audio` into a microphone over and over. Gives the process."""
        player = self.feed(microphone)

        def repeat():
            with suppress(OSError), player.stdin:
                while True:
                    player.stdin.write(audio.tobytes())

        threading.Thread(target=repeat, daemon=True).start()
        return player

    def listen(self, device, stdout=subprocess.PIPE):
        """Start a process that puts what a device carries on its `stdout`, as float32."""
        source = device if f"{device}_feed" in self._maps else f"{device}.monitor"
        return self._client("parec", *self._intact(device), "-d", source, "--latency-msec=20", stdout=stdout)

    def record(self, loudspeaker, path):
        """Start recording what a loudspeaker plays, as raw float32. Gives the process."""
        with Path(path).open("wb") as file:
            return self.listen(loudspeaker, file)

    def wait_for_sound(self, microphone):
        with self.listen(microphone) as listener:
            wait_until(lambda: any(listener.stdout.read1()), what="sound")
            listener.kill()

    def listeners(self):
        """The source of each of rtbss's streams, by the stream's number."""
        names = {source["index"]: source["name"] for source in self._list("sources")}
        streams = self._list("source-outputs")
        ours = (each for each in streams if each["properties"].get("application.name") == "rtbss")
        return {stream["index"]: names.get(stream["source"]) for stream in ours}

    def pactl(self, *arguments, check=True):
        return self._run("pactl", *map(str, arguments), check=check).stdout.strip()

    def _list(self, what):
        return json.loads(self.pactl("--format=json", "list", what))

    def _load_sink(self, name, positions, properties):
        self._maps[name] = positions
        options = (*_layout(positions), f'sink_properties="{properties}"', *self.SINK_OPTIONS)
        self._load(name, "module-null-sink", f"sink_name={name}", *options)

    def _load(self, name, *module):
        self._modules[name] = self.pactl("load-module", *module)

    def _intact(self, device):
        layout = (f"--{option.replace('_', '-')}" for option in _layout(self._maps[device]))
        return ("--raw", "--no-remix", *layout)

    def _add_to_alsa(self, text):
        with (self.folder / "asound.conf").open("a") as config:
            config.write(text)

    def _ready(self):
        return self._run("pactl", "info", check=False).returncode == 0


class RemixingPulse(_Desktop):
    """PulseAudio with its default settings. ALSA's `default` and `server` lead to it."""

    PROGRAMS = ("pulseaudio", "pactl", "paplay", "parec")
    SINK_OPTIONS = ("norewinds=1",)  # otherwise an idle one takes two seconds to notice a new stream

    def __init__(self):
        super().__init__()
        (self.folder / "daemon.conf").write_text("realtime-scheduling = no\nhigh-priority = no\n")
        self._add_to_alsa("pcm.default { type pulse }\npcm.server { type pulse }\n")

    def _load_source(self, name, properties):
        master = (
            f"master={name}_feed.monitor",
            f"master_channel_map={self._maps[f'{name}_feed']}",
            "remix=no",
        )
        options = (f"source_name={name}", *_layout(self._maps[name]), f'source_properties="{properties}"')
        self._load(name, "module-remap-source", *master, *options)

    def _command(self):
        (self.folder / "native").unlink(missing_ok=True)
        socket = f"module-native-protocol-unix socket={self.folder}/native auth-anonymous=1"
        options = ("--daemonize=no", "--use-pid-file=no", "--exit-idle-time=-1")
        return ["pulseaudio", "-n", "-L", socket, *options]


class PipeWire(_Desktop):
    """PipeWire, WirePlumber and pipewire-pulse. ALSA's `default` and `server` lead through pipewire-alsa."""

    PROGRAMS = ("pipewire", "pipewire-pulse", "wireplumber", "pw-link", "pactl", "paplay", "parec")
    SINK_OPTIONS = ()
    _FILES = (
        ("pipewire/pipewire.conf.d/rig.conf", "context.properties = { vm.overrides = {} }"),
        (
            "pipewire/pipewire-pulse.conf.d/rig.conf",
            'pulse.properties = { server.address = ["unix:FOLDER/native"] vm.overrides = {} }',
        ),
        # WirePlumber must leave this machine's own cards alone: version 0.4, and then 0.5.
        (
            "wireplumber/main.lua.d/90-enable-all.lua",
            'load_module("metadata") device_defaults.enable() stream_defaults.enable() '
            'load_script("suspend-node.lua")',
        ),
        ("wireplumber/bluetooth.lua.d/90-enable-all.lua", ""),
        (
            "wireplumber/wireplumber.conf.d/rig.conf",
            "wireplumber.profiles = { main = { hardware.audio = disabled hardware.bluetooth = disabled "
            "hardware.video-capture = disabled } }",
        ),
    )

    def __init__(self):
        super().__init__()
        for name, text in self._FILES:
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(text.replace("FOLDER", str(self.folder)) + "\n")
        self._add_to_alsa(
            f'pcm_type.pipewire {{ lib "{_alsa_plugin()}" }}\n'
            "pcm.default { type pipewire }\npcm.server { type pipewire }\n"
        )

    @classmethod
    def missing(cls):
        return super().missing() + ([] if _alsa_plugin() else ["pipewire-alsa"])

    def revive(self):
        self._start(["pipewire"], (self.folder / "pipewire-0").exists)
        self._start(["wireplumber"], self._has_policy)
        self._start(["pipewire-pulse"], self._ready)

    def _load_source(self, name, properties):
        """Linked port by port, which leaves nothing to the channels' names."""
        self._load_sink(name, self._maps[name], f"{properties} media.class=Audio/Source/Virtual")

        def ports(direction, node):
            found = [
                port for port in self._run("pw-link", direction).stdout.split() if port.startswith(f"{node}:")
            ]
            return found if len(found) == self._maps[name].count(",") + 1 else None

        feeds, inputs = wait_until(lambda: ports("-o", f"{name}_feed")), wait_until(lambda: ports("-i", name))
        for pair in zip(feeds, inputs, strict=True):
            self._run("pw-link", *pair)

    def _has_policy(self):
        return "Found" in subprocess.run(["pw-metadata"], env=self.env, capture_output=True, text=True).stdout


def _alsa_plugin():
    """Installed, or as tools/run.py unpacks it: the package cannot be installed beside PulseAudio."""
    roots = (Path("/usr"), Path(sys.prefix, "usr"))
    patterns = [f"{lib}/alsa-lib/libasound_module_pcm_pipewire.so" for lib in ("lib*", "lib/*")]
    return next((path for root in roots for pattern in patterns for path in root.glob(pattern)), None)


def _layout(positions):
    channels = positions.count(",") + 1
    return "format=float32le", f"rate={RATE}", f"channels={channels}", f"channel_map={positions}"
