"""Make the embedded audio: three synthetic voices.

    pip install . piper-tts huggingface_hub
    python tools/voices.py

Piper's voices are trained on public-domain recordings (LJ Speech and LibriVox). The texts are ours.
Piper draws random numbers, so each run gives a slightly different reading.
"""

import numpy as np
import soundfile
from huggingface_hub import hf_hub_download
from piper import PiperVoice

from rtbss.lab.voices import AUDIO, SAMPLERATE, SECONDS, resample

LEVEL = 0.06
READINGS = {
    "en_US-ljspeech-medium": """
        The night train leaves the coast a little after nine, and climbs for most of the first hour.
        If you sit on the left, you can watch the harbour lights shrink behind the hills.
        Supper is soup, brown bread, and a slice of plum cake. By midnight, nearly everyone is asleep.
        We stop once, at a village with no name on the platform, to take on milk and letters.
        When the sun comes up, there is snow on both sides of the track. Bring a warm coat.
        The guard will wake you twenty minutes before we arrive.""",
    "en_US-john-medium": """
        To fix a flat tire, first turn the bicycle over and take off the wheel.
        Pull out the tube, pump in some air, and hold it under water until you see bubbles.
        Mark that spot with chalk. Dry the rubber, scratch it gently, and spread a thin layer of glue.
        Now wait five whole minutes, because this is where most people go wrong.
        Press the patch down hard with your thumb. Before you put it all back, check the tire for thorns,
        or you will be doing the same job again tomorrow. Then wash your hands and go for a ride.""",
    "en_GB-cori-high": """
        Our garden has three beehives, just behind the apple trees.
        In spring, the bees fly out as soon as the grass is dry, and they come home yellow with pollen.
        Each one visits hundreds of flowers in a single morning.
        Have you ever tasted honey straight from the comb?
        It is pale in June, and much darker by September. We always leave them plenty for the winter.
        On cold days they huddle together, and if you put your ear against the box, you can hear them humming.
        Last year we filled forty jars, and gave most of them away.""",
}


def read_aloud(model: str, text: str, random: np.random.Generator) -> np.ndarray:
    language, name, quality = model.split("-")
    path = f"en/{language}/{name}/{quality}/{model}.onnx"
    voice = PiperVoice.load(*(hf_hub_download("rhasspy/piper-voices", path + end) for end in ("", ".json")))
    pieces = []
    for sentence in voice.synthesize(" ".join(text.split())):
        pieces.append(resample(sentence.audio_float_array, sentence.sample_rate, SAMPLERATE))
        pieces.append(np.zeros(round(random.uniform(0.15, 0.45) * SAMPLERATE)))
    speech = np.concatenate(pieces)
    print(f"{name}: {len(speech) / SAMPLERATE:.1f} s")
    speech = np.resize(speech, SECONDS * SAMPLERATE)
    fade = np.clip(
        np.arange(len(speech))[::-1] / (0.1 * SAMPLERATE), 0, 1
    )  # so that it loops without a click
    return speech * fade * LEVEL / speech.std()


def main() -> None:
    random = np.random.default_rng(0)
    for model, text in READINGS.items():
        soundfile.write(AUDIO / f"{model.split('-')[1]}.flac", read_aloud(model, text, random), SAMPLERATE)


if __name__ == "__main__":
    main()
