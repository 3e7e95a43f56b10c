"""What users have said about people: their names, and who is muted."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from secrets import token_hex
from typing import Self


@dataclass(frozen=True)
class Tags:
    """By talker id. They hold only for as long as the separator means the same people by those ids."""

    names: dict[int, str] = field(default_factory=dict)
    everyone_muted: bool = False
    """Those who are yet to be heard too."""
    exceptions: frozenset[int] = frozenset()
    """Who is muted or, with `everyone_muted`, who is not."""
    silenced: str | None = None
    """Why everyone is muted, when nobody asked for that."""
    generation: int = 0
    """How often the ids have lost their meaning."""
    key: str = field(default_factory=token_hex)
    """The same in any two records, of any run, whose ids mean the same people."""
    configured_names: tuple[str, ...] = ()

    @property
    def any_muted(self) -> bool:
        return self.everyone_muted or bool(self.exceptions)

    def is_muted(self, talker: int) -> bool:
        return self.everyone_muted != (talker in self.exceptions)

    def muting(self, talkers: Iterable[int] | None, muted: bool) -> Self:
        """None is everyone."""
        if talkers is None:
            return replace(self, everyone_muted=muted, exceptions=frozenset(), silenced=None)
        change = self.exceptions.difference if muted == self.everyone_muted else self.exceptions.union
        return replace(self, exceptions=change(talkers))

    def naming(self, talker: int, name: str) -> Self:
        return replace(self, names={**self.names, talker: name})

    def configured(self, names: tuple[str, ...]) -> Self:
        """The settings' names apply once: they do not undo a renaming, or come back for other people."""
        if names == self.configured_names:
            return self
        return replace(self, names=dict(enumerate(names)), configured_names=names)

    def forgotten(self, cause: str) -> Self:
        """For ids that mean nothing now."""
        tags = self.failing_closed(cause) if self.exceptions else self
        return replace(tags, names={}, generation=self.generation + 1, key=token_hex())

    def without(self, gone: set[int]) -> Self:
        """For people whom the separator has lost, and who may come back under another id."""
        tags = replace(
            self, names={talker: name for talker, name in self.names.items() if talker not in gone}
        )
        if not self.everyone_muted and gone & self.exceptions:
            return tags.failing_closed("the separator lost track of a talker")
        return replace(tags, exceptions=self.exceptions - gone)

    def failing_closed(self, cause: str) -> Self:
        """A muted person could be anyone, so everyone is muted."""
        why = f"everything is silent until it is unmuted: {cause}, so whoever was muted cannot be recognised"
        return replace(self.muting(None, True), silenced=why)
