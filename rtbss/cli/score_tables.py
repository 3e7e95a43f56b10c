"""How `rtbss evaluate` shows its scores."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from rtbss.lab.diarization import TurnScores
from rtbss.lab.evaluate import METRICS, Evaluation, Scores

_TITLES = "".join(f"{title:>8}" for title in ("SI-SDR", "SDR", "SIR"))


@dataclass
class Result:
    name: str
    audio: Evaluation | None = None
    turns: TurnScores | None = None


def document(result: Result) -> dict[str, Any]:
    def span(scores: Scores) -> dict[str, Any]:
        columns = {"": scores.output.T, "_improvement": scores.improvement.T}
        return {"start_s": scores.start_s, "end_s": scores.end_s} | {
            metric + ending: [None if math.isnan(score) else round(score, 2) for score in row]
            for ending, table in columns.items()
            for metric, row in zip(METRICS, table.tolist(), strict=True)
        }

    found: dict[str, Any] = {"name": result.name}
    if audio := result.audio:
        found |= {"outputs": audio.outputs, "delay_ms": round(1000 * audio.delay_s, 3)}
        found |= {"overall": span(audio.overall), "over_time": list(map(span, audio.over_time))}
    if turns := result.turns:
        shares = {name: round(getattr(turns, name), 4) for name in ("error", "missed", "false", "confused")}
        found["turns"] = shares | {"people": turns.people, "true_people": turns.true_people}
    return found


def tables(results: list[Result]) -> Iterator[list[str]]:
    """One result in full, or several side by side."""
    width = max(16, *(len(result.name) + 2 for result in results))
    heard = [(result.name, result.audio) for result in results if result.audio]
    if len(heard) == 1:
        yield from _in_full(heard[0][1])
    elif heard:
        rows = [("", "Mean improvement, dB", "Worst source's, dB"), ("Result", _TITLES, _TITLES)]
        for name, audio in heard:
            gains = audio.overall.improvement
            rows.append((name, _cells(gains.mean(0), "+"), _cells(gains.min(0), "+")))
        yield [_row(*row, width=width) for row in rows]
    if timed := [(result.name, result.turns) for result in results if result.turns]:
        lines = [f"{'Turns, %':{width}}   Error  Missed   False  Confused    People"]
        for name, turns in timed:
            shares = _cells(100 * share for share in (turns.error, turns.missed, turns.false))
            people = f"{turns.people} of {turns.true_people}"
            lines.append(f"{name:{width}}{shares}{100 * turns.confused:10.1f}{people:>10}")
        yield lines


def _in_full(found: Evaluation) -> Iterator[list[str]]:
    overall, sources = found.overall, range(len(found.outputs))
    yield [
        _row(f"{overall.start_s:g} to {overall.end_s:g} s", "Improvement, dB", "Score, dB"),
        _row("Source  Output", _TITLES, _TITLES),
        *(
            _row(f"{k:<8}{found.outputs[k]}", _cells(overall.improvement[k], "+"), _cells(overall.output[k]))
            for k in sources
        ),
        _row("Mean", _cells(overall.improvement.mean(0), "+"), _cells(overall.output.mean(0))),
    ]
    yield [
        _row("Improvement, dB", *(f"Source {k}" for k in sources)),
        _row("Seconds", *(_TITLES for _ in sources)),
        *(
            _row(f"{span.start_s:g} to {span.end_s:g}", *(_cells(scores, "+") for scores in span.improvement))
            for span in found.over_time
        ),
    ]


def _row(label: str, *groups: str, width: int = 16) -> str:
    return f"{label:{width}}" + "    ".join(f"{group:>24}" for group in groups)


def _cells(scores: Any, sign: str = "") -> str:
    return "".join(f"{'silent':>8}" if math.isnan(score) else f"{score:{sign}8.1f}" for score in scores)
