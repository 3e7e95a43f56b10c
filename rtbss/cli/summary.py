"""What a run did and wrote, and what went wrong."""

import logging
from typing import TYPE_CHECKING

from rtbss.cli.console import NO_PRIORITY, clock, count
from rtbss.engine import Engine, Status

if TYPE_CHECKING:
    from rtbss.settings import Settings

log = logging.getLogger(__name__)


def show(engine: Engine, settings: Settings, status: Status, elapsed: float, cut_short: bool) -> None:
    source, rate = engine.input, status.samplerate
    if cut_short:
        log.warning(
            "interrupted after %s of audio; the files are valid, but end there", clock(status.seconds)
        )
    if source.realtime:
        pace = f"delay {status.delay_ms:.0f} ms, load {status.load:.0%}, {count(status.dropouts, 'dropout')}"
    else:
        pace = f"latency {status.latency_ms:.1f} ms, took {clock(elapsed)}"
    outputs = count(engine.sources, "output" if status.finds_people else "talker")
    log.info(
        f"separated {clock(status.seconds)} of {source.name} "
        f"({count(engine.channels, 'channel')}, {rate / 1000:g} kHz) "
        f"into {outputs} with {settings.separator.method}: {pace}"
    )
    if status.finds_people:
        log.info("%s", _people(status))
    if status.echo_removed_db is not None:
        log.info("echo was lowered by %.0f dB", status.echo_removed_db)
    if status.silenced:
        log.warning("%s", status.silenced)
    for output, result in zip(engine.outputs, status.outputs, strict=True):
        if result.error:
            log.warning("%s stopped after %s", output.name, clock(result.frames / rate))
        elif output.paths:
            log.info("wrote %s", output.name)
        if result.dropouts:
            remedy = "a larger --buffer-ms may help" if output.delay is not None else "it was too slow"
            missed = f", {clock(result.dropped_frames / rate)} in all" if result.dropped_frames else ""
            log.warning("%s had %s%s: %s", output.name, count(result.dropouts, "dropout"), missed, remedy)
        if result.clipped_samples:
            remedy = "lower the microphones' gain" if output.delay is not None else "use --format f32"
            log.warning("%s clipped in %s: %s", count(result.clipped_samples, "sample"), output.name, remedy)
    if status.lost_frames:
        lost = status.lost_frames
        log.warning("%s of input (%s) was lost, and is silence", clock(lost / rate), count(lost, "frame"))
    if status.clipped_samples:
        samples = count(status.clipped_samples, "input sample")
        log.warning("%s at full scale: lower the microphones' gain", samples)
    if status.late_updates:
        log.info(
            "the learner was late %s, and audio went on with the last filters",
            count(status.late_updates, "time"),
        )
    if status.learner_restarts:
        log.warning("the learner failed %s, and began again", count(status.learner_restarts, "time"))
    if status.real_time_priority is False and (status.dropouts or status.lost_frames):
        log.warning("%s", NO_PRIORITY)
    for microphone in (each for each in status.microphones if each.fault):
        log.warning("faulty channel %d: %s", microphone.channel, microphone.fault)
    if advice := engine.advice() if status.state == "stopped" else None:
        log.warning("%s", advice)


def _people(status: Status) -> str:
    if not status.talkers:
        return "heard nobody speak"
    times = ", ".join(f"{each.name} for {clock(each.speaking_s)}" for each in status.talkers)
    heard = len(status.talkers)
    shared = f"\nthey took turns on the outputs: --sources {heard} gives each their own" * (
        heard > status.sources > 1
    )
    return f"heard {count(heard, 'talker')}: {times}{shared}"
