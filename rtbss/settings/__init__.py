"""One typed description of a run, built from flags by `parse` or from a YAML file by `load`."""

from rtbss.settings.mistakes import ConfigError, SettingError
from rtbss.settings.model import (
    ArraySettings,
    ControlSettings,
    InputSettings,
    OutputSettings,
    SeparatorSettings,
    Settings,
)
from rtbss.settings.reader import load, parse

__all__ = [
    "ArraySettings",
    "ConfigError",
    "ControlSettings",
    "InputSettings",
    "OutputSettings",
    "SeparatorSettings",
    "SettingError",
    "Settings",
    "load",
    "parse",
]
