"""The engine as clients see it: what they can learn about it, and what they can do to it."""

import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import asdict, dataclass
from typing import Any
from weakref import WeakKeyDictionary

from rtbss.engine import Engine
from rtbss.errors import RtbssError
from rtbss.separators.base import Separator
from rtbss.separators.registry import methods
from rtbss.settings import SeparatorSettings, Settings
from rtbss.settings.build import create_separator
from rtbss.web.background import in_background
from rtbss.web.feed import Feed, Tap

_ADVICE_KEEPS_S = 2


@dataclass(frozen=True)
class Hooks:
    """What the program around the engine adds."""

    state: Callable[[], str | None] = lambda: None
    """Overrides the engine's own."""
    waiting_for: Callable[[], str | None] = lambda: None
    """Why there is no engine yet."""
    remember: Callable[[], None] = lambda: None
    """Makes the mutes and names outlast the process."""
    reload: Callable[[], str] | None = None
    """Rereads a config, and says what changed."""
    replay: Callable[[], None] | None = None
    """Plays a recording again."""


class Remote:
    def __init__(self, settings: Settings, hooks: Hooks) -> None:
        self.feed, self.hooks = Feed(), hooks
        self.engine: Engine | None = None
        self._settings = settings
        self._switched: WeakKeyDictionary[Separator, str] = WeakKeyDictionary()
        self._advice: str | None = None
        self._advised_at = -math.inf
        self._advising: Future[None] | None = None

    def attach(self, engine: Engine | None, settings: Settings) -> None:
        self.engine, self._settings = engine, settings
        self.feed.follow(engine)

    @property
    def running_engine(self) -> Engine:
        if engine := self.engine:
            return engine
        raise RtbssError(f"there is no audio yet ({self.state}): try again when it is running")

    @property
    def state(self) -> str:
        engine = self.engine
        return str(self.hooks.state() or (engine.state if engine else "starting"))

    def status(self) -> dict[str, Any]:
        """Plain data for JSON. Until there is an engine, it says little but why."""
        if not (engine := self.engine):
            wanted = self._settings.input
            name = wanted.device or (str(wanted.file[0]) if wanted.file else "standard input")
            nothing: dict[str, Any] = {"microphones": [], "talkers": [], "outputs": []}
            return {"state": self.state, "input": name, "waiting_for": self.hooks.waiting_for()} | nothing
        now = engine.status()
        return _rounded(asdict(now)) | {
            "state": self.state,
            "method": self._method(engine.separator),
            "methods": methods(),
            "finds_directions": now.finds_people,
            "dropouts": now.dropouts,
            "advice": self._advice,
            "can_replay": self.hooks.replay is not None,
            "outputs": [asdict(output) for output in now.outputs if output.name != Tap.name],
        }

    def refresh(self) -> Future[None]:
        """Bring the advice up to date. That takes work, so it is done on demand, and once for all who ask."""
        if not self._advising or time.monotonic() > self._advised_at + _ADVICE_KEEPS_S:
            self._advised_at = math.inf
            self._advising = in_background(self._advise)
        return self._advising

    def mute(self, talkers: Sequence[int] | None, muted: bool) -> str:
        self.running_engine.people.mute(talkers, muted)
        who = "all talkers" if talkers is None else f"talker {', '.join(map(str, talkers))}"
        return f"{'muted' if muted else 'unmuted'} {who}"

    def name(self, talker: int, name: str) -> str:
        self.running_engine.people.name(talker, name)
        return f"named talker {talker}"

    def freeze(self, frozen: bool) -> str:
        self.running_engine.freeze(frozen)
        return "learning is frozen" if frozen else "learning goes on"

    def reset(self) -> str:
        self.running_engine.reset()
        return self._with_consequence("forgot what was learned, and learning goes on")

    def switch(self, method: str) -> str:
        """The settings' options belong to the settings' method; any other runs on its defaults."""
        engine, configured = self.running_engine, self._settings.separator
        if method != self._method(engine.separator):
            options = configured.options if method == configured.method else {}
            wanted = SeparatorSettings.model_construct(method=method, sources=engine.sources, options=options)
            separator = create_separator(
                self._settings.model_copy(update={"separator": wanted}), engine.input
            )
            self._switched[separator] = method
            engine.switch(separator)
        return self._with_consequence(f"separating with {method}")

    def reload(self) -> str:
        if not self.hooks.reload:
            raise RtbssError("there is no config to reload: only rtbss daemon has one")
        return self._with_consequence(self.hooks.reload())

    def replay(self) -> str:
        if not self.hooks.replay:
            raise RtbssError("there is no file to play again: that is for rtbss replay FILE --web")
        self.hooks.replay()
        return "playing the recording from its start"

    def _with_consequence(self, result: str) -> str:
        silenced = (engine := self.engine) and engine.people.tags.silenced
        return f"{result}; {silenced}" if silenced else result

    def _method(self, separator: Separator) -> str:
        return self._switched.get(separator, self._settings.separator.method)

    def _advise(self) -> None:
        try:
            self._advice = engine.advice() if (engine := self.engine) else None
        finally:
            self._advised_at = time.monotonic()


def _rounded(data: Any) -> Any:
    if isinstance(data, dict):
        return {key: _rounded(value) for key, value in data.items()}
    if isinstance(data, tuple):
        return [_rounded(value) for value in data]
    return round(data, 1 if abs(data) >= 10 else 4) if isinstance(data, float) else data
