"""What rtbss accepts. Anything beyond is refused before work starts."""

from numbers import Integral, Real

from rtbss.errors import RtbssError

MAX_CHANNELS = 16
MAX_REFERENCES = 2  # the canceller's cost grows with the square
MIN_SAMPLERATE, MAX_SAMPLERATE = 8_000, 96_000


def whole(count: object, name: str) -> int:
    if not isinstance(count, Integral) or isinstance(count, bool):
        raise RtbssError(f"{name}={count!r}: give a whole number, as an int")
    return int(count)


def check_references(references: int) -> None:
    if not 0 <= references <= MAX_REFERENCES:
        raise RtbssError(f"cannot cancel {references} references: give 0 to {MAX_REFERENCES}")


def check_channels(channels: int) -> None:
    if channels < 2:
        raise RtbssError(
            f"separation needs at least 2 channels, and the input has {channels}: "
            "record with two or more microphones"
        )
    if channels > MAX_CHANNELS:
        raise RtbssError(
            f"the input has {channels} channels, and the limit is {MAX_CHANNELS}: "
            "pick some with --channels, or under 'channels' in a config"
        )


def check_samplerate(samplerate: float) -> None:
    if not isinstance(samplerate, Real) or not MIN_SAMPLERATE <= float(samplerate) <= MAX_SAMPLERATE:
        raise RtbssError(
            f"the sample rate is {samplerate} Hz: "
            f"resample to between {MIN_SAMPLERATE} and {MAX_SAMPLERATE} Hz"
        )
