"""Prometheus metrics. They need no token, so they say nothing of speech, names or paths."""

from collections.abc import Iterator

from aiohttp import web
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily as Counter
from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from rtbss.engine.status import State
from rtbss.web.remote import Remote

# The metric's kind, its name after "rtbss_", its help, the status key it comes from, and a factor.
_OF_ENGINE = [
    (Gauge, "samplerate_hertz", "The input's sample rate.", "samplerate", 1),
    (Gauge, "load_ratio", "The share of real time that processing takes.", "load", 1),
    (Gauge, "delay_seconds", "From the microphone to the slowest output.", "delay_ms", 1e-3),
    (Gauge, "frozen", "1 while learning is frozen.", "frozen", 1),
    (Counter, "input_frames", "Frames processed.", "frames", 1),
    (Counter, "input_lost_frames", "Frames that never arrived.", "lost_frames", 1),
    (Counter, "input_clipped_samples", "Input samples at full scale.", "clipped_samples", 1),
    (Counter, "late_updates", "Times that audio went on without the learner.", "late_updates", 1),
    (Counter, "learner_restarts", "Times that the learner failed, and began again.", "learner_restarts", 1),
    (Gauge, "reference_away", "1 while the reference device is absent.", "reference_away", 1),
    (Gauge, "everyone_muted", "1 while everyone is muted.", "everyone_muted", 1),
    (Gauge, "real_time_priority", "1 if it was granted.", "real_time_priority", 1),
]
# Likewise, with the status list whose entries the label counts.
_OF_EACH = [
    (Gauge, "microphone_faulty", "1 while a microphone is faulty.", "fault", "microphone"),
    (Gauge, "talker_muted", "1 while a talker is muted.", "muted", "talker"),
    (Gauge, "output_up", "1 while an output works.", "connected", "output"),
    (Counter, "output_dropouts", "Gaps in an output.", "dropouts", "output"),
    (Counter, "output_dropped_frames", "Frames in those gaps.", "dropped_frames", "output"),
    (Counter, "output_clipped_samples", "Samples held at full scale.", "clipped_samples", "output"),
]


class Metrics(Collector):
    def __init__(self, remote: Remote) -> None:
        self._remote = remote
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)

    async def serve(self, request: web.Request) -> web.Response:
        headers = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
        return web.Response(body=generate_latest(self._registry), headers=headers)

    def collect(self) -> Iterator[Metric]:
        status, feed = self._remote.status(), self._remote.feed
        if status.get("finds_people"):  # a line for everyone would tell when, and how many, people speak
            by_id = not status["everyone_muted"]
            status["talkers"] = [talker for talker in status["talkers"] if talker["muted"] and by_id]
        states = Gauge("rtbss_state", "1 for the present state.", labels=["state"])
        for state in State:
            states.add_metric([state], int(state == status["state"]))
        yield states
        yield Gauge("rtbss_listeners", "Open streams and pages.", len(feed.listeners))
        yield Counter("rtbss_listener_dropped_seconds", "Audio that slow listeners missed.", feed.dropped_s)
        for kind, name, help, key, factor in _OF_ENGINE:
            if status.get(key) is not None:
                yield kind(f"rtbss_{name}", help, status[key] * factor)
        for kind, name, help, key, label in _OF_EACH:
            family = kind(f"rtbss_{name}", help, labels=[label])
            for index, entry in enumerate(status[f"{label}s"]):
                value = entry[key] if kind is Counter else bool(entry[key])
                family.add_metric([str(entry.get("channel", entry.get("id", index)))], float(value))
            yield family
