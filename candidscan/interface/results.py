"""A series' or a study's answer, as the Python interface returns it."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray


class Fields(Mapping[str, Any]):
    """A read-only JSON object, whose fields are attributes as well as keys."""

    def __init__(self, fields: Mapping[str, Any]) -> None:
        self._fields = fields

    def __getitem__(self, name: str) -> Any:
        return _nested(self._fields[name])

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._fields:
            raise AttributeError(f"{type(self).__name__} has no field {name!r}")
        return self[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._fields]

    def __repr__(self) -> str:
        return repr(self._fields)

    def to_dict(self) -> dict[str, Any]:
        """A copy made of plain lists and dicts, ready for `json.dumps`."""
        return dict(json.loads(json.dumps(self._fields)))


def _nested(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_nested(each) for each in value]
    return Fields(value) if isinstance(value, dict) else value


class SeriesResult(Fields):
    """It has every field of `candidscan analyze --json`. The most used ones are typed here."""

    source: str
    verdict: str
    reasons: list[str]
    complete: bool | None
    sequence: str
    finding: bool | None
    label: str | None
    probability: float | None
    error_risk: float | None
    expected_dice: float | None
    volume_ml: float | None
    lesions: list[Fields]
    doubtful: list[Fields]
    caveats: list[str]
    warnings: list[str]

    def __init__(self, fields: Mapping[str, Any], mask_array: NDArray[np.bool_] | None) -> None:
        super().__init__(json.loads(json.dumps(fields)))
        self.mask_array = mask_array
        """The outline on the input's own grid. None where no model gave an outline."""

    def __repr__(self) -> str:
        return _summary(self, "source", "verdict", "sequence", "label", "volume_ml", "error_risk")


class StudyFindings(Fields):
    """It has every field of `candidscan analyze --study --json`."""

    source: str
    series: list[Fields]
    finding: bool | None
    label: str | None
    volumes_ml: Fields
    lesions: list[Fields]
    doubtful: list[Fields]
    warnings: list[str]

    def __init__(self, fields: Mapping[str, Any], label_array: NDArray[np.uint8] | None) -> None:
        super().__init__(json.loads(json.dumps(fields)))
        self.label_array = label_array
        """On the reference series' own grid: 1 for core, 2 for the rest of the abnormality."""

    def __repr__(self) -> str:
        return _summary(self, "source", "verdict", "label", "volumes_ml")


def _summary(result: Fields, *names: str) -> str:
    parts = [f"{name}={result[name]!r}" for name in names]
    if result["doubtful"]:
        parts.append(f"doubtful=<{len(result['doubtful'])} not counted>")
    return f"{type(result).__name__}({', '.join(parts)})"
