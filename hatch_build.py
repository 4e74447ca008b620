"""Puts the top-level folders inside the wheel's one package. An editable install needs no copy."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

FOLDERS = (
    "bench",
    "data",
    "experiments",
    "inference",
    "models",
    "pages",
    "review",
    "service",
    "training",
)


class NestFolders(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            return
        included = build_data["force_include"]
        included |= {name: f"candidscan/_app/{name}" for name in ("app.py", ".streamlit")}
        for path in (each for folder in FOLDERS for each in Path(self.root, folder).rglob("*")):
            name = path.relative_to(self.root).as_posix()
            if path.is_file() and not self.build_config.path_is_excluded(name):
                included[name] = f"candidscan/{name}"
