"""From settings to an input: its microphones, its references, and where the microphones are."""

import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack

from rtbss.audio import arrays
from rtbss.audio.base import Input, choose_microphones
from rtbss.audio.pipes import PipeInput, open_recording
from rtbss.audio.references import Reference, Referenced, ReferenceFile
from rtbss.settings.model import InputSettings, ReferenceSettings, Settings

log = logging.getLogger(__name__)

_LEAD_S = 0.005  # two devices line up only roughly, and a reference must never follow its echo

Wait = Callable[[str], bool]
"""Told why a device is absent; says whether to keep looking."""
Places = tuple[tuple[float, ...] | None, ...]


def open_input(settings: Settings, wait: Wait | None = None) -> Input:
    wanted, reference = settings.input, settings.input.reference
    with ExitStack() as undo:
        if wanted.device:
            from rtbss.audio.capture import DeviceInput

            layout = (wanted.device, wanted.samplerate, wanted.channels, wanted.block_frames, wait)
            source: Input = undo.enter_context(DeviceInput(*layout, references=wanted.reference_channels))
            channels: tuple[Sequence[int], Sequence[int]] = source.chosen, ()
        elif reference or preset_of(settings):
            source = undo.enter_context(_open_stream(wanted, None))
            channels = split_channels(wanted, source.name, source.channels, preset_of(settings))
        else:
            return _open_stream(wanted, wanted.channels)
        other = _open_reference(reference, source.samplerate, wait is not None) if reference else None
        undo.pop_all()
    lead_s = _LEAD_S if reference and reference.device else 0.0
    return source if wanted.device and not other else Referenced(source, *channels, other, lead_s)


def preset_of(settings: Settings) -> arrays.KnownArray | None:
    return arrays.preset(settings.array.preset) if settings.array and settings.array.preset else None


def split_channels(
    wanted: InputSettings, name: str, available: int, array: arrays.KnownArray | None
) -> tuple[list[int], list[int]]:
    """The microphones and the references. An array whose channels are all there gives the defaults."""
    named = wanted.channels, wanted.reference_channels
    if array and available == array.channel_count:
        return choose_microphones(name, available, *array.fill_in(*named))
    return choose_microphones(name, available, *named)


def positions_mm(settings: Settings, source: Input) -> Places | None:
    """Where the microphones are: by the settings or, failing that, by the device's name."""
    places: Places | None = settings.array.positions_mm if settings.array else source.positions_mm
    if array := preset_of(settings):
        places = array.positions_mm
        # The input has either the array's own channel numbers, or just its microphones in order.
        if places and (source.channels == array.channel_count or set(source.chosen) <= set(array.raw)):
            return tuple(map(dict(zip(array.raw, places, strict=True)).get, source.chosen))
    if places and len(places) != source.channels:
        log.warning(
            "no directions: the array has %d microphones and the input %d channels; give a place for each",
            *(len(places), source.channels),
        )
        return None
    return places


def _open_stream(wanted: InputSettings, channels: Sequence[int] | None) -> Input:
    if wanted.file:
        return open_recording(
            wanted.file,
            channels,
            block_frames=wanted.block_frames,
            realtime=wanted.realtime,
            loop=wanted.loop,
            allow_copies=wanted.names_reference,
        )
    assert wanted.samplerate and wanted.channel_count
    return PipeInput(wanted.samplerate, wanted.channel_count, wanted.format, channels)


def _open_reference(wanted: ReferenceSettings, samplerate: int, wait: bool) -> Reference | None:
    if wanted.file:
        return ReferenceFile(wanted.file, wanted.channels, samplerate)
    if wanted.device:
        from rtbss.audio.follower import Follower

        return Follower(wanted.device, samplerate, wanted.channels, wait)
    return None
