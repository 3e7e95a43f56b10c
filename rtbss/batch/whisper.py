"""Whisper, as the Transformers library runs it."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from rtbss.batch.transcript import RATE
from rtbss.errors import RtbssError, suggest

_TOKENS_A_SECOND, _MOST_TOKENS = 16, 440  # more than anyone says, so that a loop is cut short


class Whisper:
    """Without a language, each talker's is found from the first speech of theirs that it hears."""

    def __init__(self, model: str, language: str | None = None, quiet: bool = True) -> None:
        try:
            import torch
            import transformers
        except ImportError:
            raise RtbssError(
                'transcribing needs Whisper: run pip install ".[transcribe]" in rtbss\'s folder'
            ) from None
        transformers.logging.set_verbosity_error()
        if quiet:
            transformers.logging.disable_progress_bar()
        torch.manual_seed(0)
        try:
            if (
                transformers.AutoConfig.from_pretrained(model, trust_remote_code=False).model_type
                != "whisper"
            ):
                raise RtbssError(f"{model} is another kind of model")
            self._processor: Any = transformers.WhisperProcessor.from_pretrained(model)
            self._model: Any = transformers.WhisperForConditionalGeneration.from_pretrained(
                model, dtype=torch.float32
            )
        except (OSError, ValueError):
            raise RtbssError(
                f"cannot load the Whisper model '{model}': give a folder that holds one, or a Hugging Face "
                "name such as openai/whisper-base, which needs the network the first time"
            ) from None
        self._model.to("cuda" if torch.cuda.is_available() else "cpu")
        tokens = getattr(self._model.generation_config, "lang_to_id", None) or {}
        self._codes = {number: token.strip("<|>") for token, number in tokens.items()}
        known = list(self._codes.values()) or ["en"]
        if language is not None and language not in known:
            raise RtbssError(f"--language {language}: {model} has no such code; {suggest(language, known)}")
        self._language = language
        self._languages: dict[str, str] = {}

    def __call__(self, speech: np.ndarray, talker: str) -> Iterator[tuple[float, float, str]]:
        features = self._processor(speech, sampling_rate=RATE, return_tensors="pt").input_features
        features = features.to(self._model.device)
        if self._codes and talker not in self._languages:
            self._languages[talker] = (
                self._language or self._codes[int(self._model.detect_language(features))]
            )
        found = self._model.generate(
            features,
            language=self._languages.get(talker),
            temperature=(0.0, 0.4, 0.8),  # each is tried only if the last went round in a loop
            compression_ratio_threshold=2.0,
            return_timestamps=True,
            return_segments=True,
            max_new_tokens=min(_MOST_TOKENS, round(_TOKENS_A_SECOND * (1 + len(speech) / RATE))),
        )
        for segment in found["segments"][0]:
            if (start_s := float(segment["start"])) < len(speech) / RATE:  # the rest is padding
                text = self._processor.decode(segment["tokens"], skip_special_tokens=True)
                yield start_s, float(segment["end"]), text
