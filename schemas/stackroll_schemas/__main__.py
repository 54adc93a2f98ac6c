"""Writes the JSON Schemas and the AsyncAPI document: python -m stackroll_schemas FOLDER"""

import argparse
import json
from pathlib import Path

from stackroll_schemas.asyncapi import asyncapi
from stackroll_schemas.json_schemas import json_schemas


def documents() -> dict[str, str]:
    """The text of each file, by its path."""
    made = {f"json/{name}.json": schema for name, schema in json_schemas().items()}
    made["asyncapi.json"] = asyncapi()
    return {path: json.dumps(document, indent=2) + "\n" for path, document in made.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    (folder / "json").mkdir(parents=True, exist_ok=True)
    for path, text in documents().items():
        (folder / path).write_text(text, encoding="utf-8")
