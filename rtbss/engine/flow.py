"""What happens to each block: it is separated, gated, measured and offered to every output."""

import time

import numpy as np

from rtbss.audio.base import Input
from rtbss.engine.gate import Gate
from rtbss.engine.levels import Load, Meter
from rtbss.engine.paired import Pair, Paired
from rtbss.engine.people import People
from rtbss.engine.ports import Port
from rtbss.engine.status import MicrophoneStatus, State, Status
from rtbss.separators.base import Separator


class Flow:
    """One thread at a time drives it. Any may ask for the `status`."""

    def __init__(self, input: Input, separator: Separator) -> None:
        self._input = input
        self._use(separator)
        self.people = People(separator)
        self.ports: tuple[Port, ...] = ()
        self.frames = 0
        """How many have come from the input."""
        self._emitted, self._load = 0, Load()
        self._gate = Gate(input.samplerate)
        self._microphone_meter = Meter(input.channels + input.references, input.samplerate)
        self._clipped = 0  # under earlier separators

    @property
    def separator(self) -> Separator:
        return self._paired.separator

    @property
    def emitted_s(self) -> float:
        """How much audio the outputs have been offered."""
        return self._emitted / self._input.samplerate

    def process(self, block: np.ndarray) -> None:
        began = time.perf_counter()
        self._microphone_meter.update(block)
        # What is played must come back in time, and a muted person must not change output unseen.
        step = self._paired.step if self._paired.loopbacks or self.people.tags.any_muted else len(block)
        for start in range(0, len(block), step):
            self._emit(self._paired.process(block[start : start + step]))
        self.frames += len(block)
        self._load.update(time.perf_counter() - began, len(block) / self._input.samplerate)

    def flush(self) -> None:
        """Let the separator in use finish its audio."""
        self._emit(self._paired.flush(), keep=True)

    def begin(self, separator: Separator, forgetting: str | None) -> None:
        """Go on with another separator, or with the same one afresh."""
        self.flush()
        self._clipped += self.separator.clipped
        if separator is self.separator:
            separator.reset()
        self._use(separator)
        self.people.begin(separator, self.emitted_s, forgetting)

    def status(self, state: State, has_priority: bool | None) -> Status:
        separator, ports, source, tags = self.separator, self.ports, self._input, self.people.tags
        latency = separator.latency / source.samplerate
        playback = max((port.output.delay or 0 for port in ports), default=0)
        source_db = self._source_meter.decibels
        return Status(
            state=state,
            input=source.name,
            samplerate=source.samplerate,
            frames=self.frames,
            microphones=self._microphones(separator),
            references=separator.references,
            reference_away=source.reference_away,
            echo_removed_db=separator.echo_removed_db,
            sources=len(source_db),
            source_db=source_db,
            finds_people=separator.finds_talkers,
            talkers=self.people.status(source_db),
            everyone_muted=tags.everyone_muted,
            silenced=tags.silenced,
            generation=tags.generation,
            frozen=separator.frozen,
            load=self._load.share,
            real_time_priority=has_priority,
            latency_ms=1000 * latency,
            delay_ms=1000 * (source.delay + latency + playback),
            lost_frames=source.lost,
            clipped_samples=self._clipped + separator.clipped,
            late_updates=separator.late_updates,
            learner_restarts=separator.learner_restarts,
            outputs=tuple(port.status() for port in ports),
        )

    def _microphones(self, separator: Separator) -> tuple[MicrophoneStatus, ...]:
        levels, places = self._microphone_meter.decibels, separator.positions or [None] * separator.channels
        return tuple(
            MicrophoneStatus(
                channel,
                levels[index],
                separator.faults.get(index),
                tuple(1000 * metres for metres in places[index] or ()) or None,
            )
            for index, channel in enumerate(self._input.chosen)
        )

    def _emit(self, pair: Pair, keep: bool = False) -> None:
        self._emitted += len(pair[0])
        turns, hurry = self.people.observe(self.emitted_s), self._input.can_wait
        talkers, microphones = self._gate.apply(pair, self.people.talkers, self.people.tags, self.separator)
        if len(talkers):
            self._source_meter.update(talkers)
            for port in self.ports:
                port.offer(talkers, microphones, hurry=hurry, keep=keep or hurry)
        if self._paired.loopbacks:
            playing = {k for port in self.ports if port.output.delay is not None for k in port.talkers}
            self._paired.play(talkers, sorted(playing & set(range(self.separator.sources))))
        for turn in turns:
            for port in self.ports:
                port.tell(turn)

    def _use(self, separator: Separator) -> None:
        source = self._input
        separator.channel_numbers = source.chosen
        self._source_meter = Meter(separator.sources, source.samplerate)
        self._paired = Paired(separator, source.channels + source.references)
