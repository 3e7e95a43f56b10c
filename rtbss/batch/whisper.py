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
            self._pipeline: Any = transformers.pipeline(
                "automatic-speech-recognition", model, dtype=torch.float32, trust_remote_code=False
            )
        except OSError, ValueError:
            raise RtbssError(
                f"cannot load the Whisper model '{model}': give a folder that holds one, or a Hugging Face "
                "name such as openai/whisper-base, which needs the network the first time"
            ) from None
        # Words are timed by the decoder's attention. The encoder's would take gigabytes, and is not needed.
        self._pipeline.model.get_encoder().register_forward_pre_hook(
            lambda _, given, named: (given, named | {"output_attentions": False}), with_kwargs=True
        )
        if not getattr(self._pipeline.model.generation_config, "alignment_heads", None):
            raise RtbssError(
                f"{model} cannot time its words: copy alignment_heads into its generation_config.json "
                "from the model that it was tuned from"
            )
        tokens = getattr(self._pipeline.model.generation_config, "lang_to_id", None) or {}
        self._codes = {number: token.strip("<|>") for token, number in tokens.items()}
        known = list(self._codes.values()) or ["en"]
        if language is not None and language not in known:
            raise RtbssError(f"--language {language}: {model} has no such code; {suggest(language, known)}")
        self._language = language
        self._languages: dict[str, str] = {}

    def __call__(self, speech: np.ndarray, talker: str) -> Iterator[tuple[float, float, str]]:
        if self._codes and talker not in self._languages:
            self._languages[talker] = self._language or self._detect(speech)
        settings = {
            "language": self._languages.get(talker),
            "num_beams": 1,
            "temperature": (0.0, 0.4, 0.8),  # each is tried only if the last went round in a loop
            "compression_ratio_threshold": 2.0,
            "max_new_tokens": min(_MOST_TOKENS, round(_TOKENS_A_SECOND * (1 + len(speech) / RATE))),
        }
        for word in self._pipeline(speech, return_timestamps="word", generate_kwargs=settings)["chunks"]:
            start_s, end_s = word["timestamp"]
            if start_s < len(speech) / RATE:  # the rest is padding
                yield start_s, end_s or start_s, word["text"]

    def _detect(self, speech: np.ndarray) -> str:
        features = self._pipeline.feature_extractor(speech, sampling_rate=RATE, return_tensors="pt")
        model = self._pipeline.model
        return self._codes[int(model.detect_language(features.input_features.to(model.device)))]
