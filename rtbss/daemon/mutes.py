"""A note on disk for as long as anyone is muted, so that no crash or restart opens a microphone."""

import hashlib
import logging
import os
from pathlib import Path

import pydantic

from rtbss.daemon.disk import replace_file
from rtbss.engine import Tags
from rtbss.web import token

log = logging.getLogger(__name__)

TAGS = pydantic.TypeAdapter(Tags)


class MuteFile:
    """Each config has its own, in the folder of the default token file."""

    def __init__(self, config: Path) -> None:
        digest = hashlib.sha256(os.fsencode(config.absolute())).hexdigest()[:16]
        self.path = token.default_path().with_name(f"mutes-{digest}.json")

    def read(self) -> Tags | None:
        if not os.path.lexists(self.path):
            return None
        try:
            return TAGS.validate_json(self.path.read_bytes())
        except OSError, ValueError:
            return Tags().failing_closed(f"{self.path} cannot be read")

    def write(self, tags: Tags) -> bool:
        try:
            if tags.any_muted:
                replace_file(self.path, TAGS.dump_json(tags))
            elif os.path.lexists(self.path):
                self.path.unlink()
        except OSError as error:
            log.warning("cannot note the mutes in %s: %s", self.path, error.strerror)
            return False
        return True
