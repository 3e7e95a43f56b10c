"""One run through a Python interface, in a process of its own. Takes JSON, and prints JSON."""

import json
import sys
import time
from functools import partial
from importlib import import_module

import numpy as np
import soundfile
from peers import PEERS

import rtbss

_READ_FRAMES = 1 << 16


def process(mix, output, method, sources, references, block, options):
    """Streams the file, and times nothing but `process`."""
    with soundfile.SoundFile(mix) as file:
        layout = {"channels": file.channels - references, "samplerate": file.samplerate}
        layout |= {"sources": sources, "references": references}
        rtbss.create(method, **layout, realtime=True, **options).close()  # loads the kernels
        separator = rtbss.create(method, **layout, **options)
        cpu_s, skip = 0, separator.latency
        with separator, soundfile.SoundFile(output, "w", file.samplerate, sources, "FLOAT") as result:
            while len(audio := file.read(_READ_FRAMES, "float32")):
                began = time.process_time()
                pieces = [separator.process(audio[at : at + block]) for at in range(0, len(audio), block)]
                cpu_s += time.process_time() - began
                result.write(np.concatenate(pieces)[skip:])
                skip = max(0, skip - len(audio))
            result.write(separator.flush())
    return {"cpu_s": cpu_s}


def whole(mix, output, method, sources, references, options):
    """`rtbss.separate` or a peer, timed once its modules and kernels are loaded."""
    audio, rate = soundfile.read(mix, dtype="float32")
    options = options | ({"references": references} if references else {})
    if peer := PEERS.get(method):
        for module in (peer.module, "scipy.signal"):
            import_module(module)
        separate = partial(peer.separate, samplerate=rate, sources=sources, **options)
    else:
        separate = partial(rtbss.separate, samplerate=rate, method=method, sources=sources, **options)
    if references or not peer:
        separate(audio[: 3 * rate])
    began = time.process_time()
    talkers = separate(audio)
    cpu_s = time.process_time() - began
    soundfile.write(output, np.nan_to_num(talkers), rate, "FLOAT")
    return {"cpu_s": cpu_s}


def paced(mix, sources, references, block, options):
    """Blocks arrive by the clock, as from a sound card. Gives each one's wall time over its period."""
    about = soundfile.info(mix)
    rate, took = about.samplerate, []
    layout = {"channels": about.channels - references, "sources": sources, "references": references}
    with rtbss.create("room", samplerate=rate, **layout, realtime=True, **options) as separator:
        began, cpu_s = time.perf_counter(), time.process_time()
        for audio in soundfile.blocks(mix, _READ_FRAMES, dtype="float32"):
            for at in range(0, len(audio), block):
                time.sleep(max(0, began + len(took) * block / rate - time.perf_counter()))
                start = time.perf_counter()
                separator.process(audio[at : at + block])
                took.append(time.perf_counter() - start)
        shares = np.quantile(took, [0.5, 0.999, 1]) * rate / block
        return {
            "shares": shares.tolist(),
            "late": separator.late_updates,
            "cpu_s": time.process_time() - cpu_s,
        }


if __name__ == "__main__":
    function = {"process": process, "whole": whole, "paced": paced}[sys.argv[1]]
    print(json.dumps(function(**json.loads(sys.argv[2]))))
