"""The JSON Schema of a config, from which editors complete keys and underline mistakes."""

from typing import Any

from rtbss.settings.model import ArraySettings, InputSettings, OutputSettings, Settings


def json_schema() -> dict[str, Any]:
    schema = Settings.model_json_schema()
    for section in (InputSettings, OutputSettings, ArraySettings):
        schema["$defs"][section.__name__]["oneOf"] = [{"required": [name]} for name in section.KINDS]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}
