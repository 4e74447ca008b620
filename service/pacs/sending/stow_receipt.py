"""What a STOW-RS answer says of the objects that were sent (PS3.18 annex I), in JSON or XML."""

import json
from dataclasses import dataclass, field
from typing import Any, Self
from xml.etree import ElementTree

REFERENCED, FAILED, OTHER_FAILURES = "00081199", "00081198", "0008119A"
INSTANCE_UID, FAILURE_REASON = "00081155", "00081197"

Attributes = dict[str, list[Any]]
"""Values by tag. Those of a sequence are `Attributes` too."""


@dataclass(frozen=True)
class StowReceipt:
    stored: set[str] = field(default_factory=set)
    failed: dict[str, int | None] = field(default_factory=dict)
    """Failure reasons by SOP Instance UID, which is empty where the answer names none."""

    @classmethod
    def parse(cls, body: bytes) -> Self:
        """Read a body by its content. One that is no Store Instances Response lists nothing."""
        try:
            answer = _attributes(body.strip())
            failures = (*answer.get(FAILED, ()), *answer.get(OTHER_FAILURES, ()))
            return cls(
                {_first(item, INSTANCE_UID) for item in answer.get(REFERENCED, ())},
                {_first(item, INSTANCE_UID): _reason(item) for item in failures},
            )
        except (ValueError, TypeError, LookupError, AttributeError, SyntaxError, RecursionError):
            return cls()


def _attributes(body: bytes) -> Attributes:
    if body.removeprefix(b"\xef\xbb\xbf").startswith(b"<"):
        return _of_xml(ElementTree.fromstring(body))
    parsed = json.loads(body)
    return _of_json(parsed[0] if isinstance(parsed, list) else parsed)


def _of_json(dataset: dict[str, Any]) -> Attributes:
    """Read the DICOM JSON model (PS3.18 F.2). pydicom's reader fails whole on one odd value."""
    return {
        tag.upper(): [
            _of_json(value) if isinstance(value, dict) else value
            for value in attribute.get("Value") or ()
        ]
        for tag, attribute in dataset.items()
        if isinstance(attribute, dict)
    }


def _of_xml(dataset: ElementTree.Element) -> Attributes:
    """Read the Native DICOM Model (PS3.19 A.1)."""
    return {
        attribute.get("tag", "").upper(): [
            *map(_of_xml, attribute.findall("{*}Item")),
            *(value.text for value in attribute.findall("{*}Value")),
        ]
        for attribute in dataset.findall("{*}DicomAttribute")
    }


def _first(item: Attributes, tag: str) -> str:
    return str(next(iter(item.get(tag, ())), None) or "").strip("\0 \n")


def _reason(item: Attributes) -> int | None:
    stated = _first(item, FAILURE_REASON)
    return int(stated) if stated.isdecimal() else None
