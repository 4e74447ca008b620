"""Widgets that show a stored value, which another tab may change, and store only a user's edits.

Comparing a widget with the database cannot tell whose change a difference is. So each widget is
compared with the value that it was last known to hold, and replaced when the database moves on.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from threading import Lock
from typing import Any, TypedDict

import streamlit as st

from candidscan.pages.site import Site
from candidscan.pages.widgets.user import act
from candidscan.service.accounts.user import User

Save = Callable[[Any, User], object]


class WidgetOptions(TypedDict):
    key: str
    on_change: Callable[[], None]


@dataclass
class _Binding:
    key: str
    value: object
    save: Save


@dataclass
class _Bindings:
    by_name: dict[str, _Binding] = field(default_factory=dict)
    made: int = 0
    # The run that a click cuts short can still be saving while the next one starts.
    lock: Lock = field(default_factory=Lock)


def bound(site: Site, name: str, stored: object, save: Save) -> WidgetOptions:
    """For a widget whose default is `stored`. `save` gets each new value, and must be quick."""
    bindings = _bindings()
    binding = bindings.by_name.get(name)
    if binding is None or binding.value != stored:
        bindings.made += 1
        binding = bindings.by_name[name] = _Binding(f"{name}-{bindings.made}", stored, save)
    binding.save = save
    return {"key": binding.key, "on_change": partial(save_edits, site)}


def save_edits(site: Site) -> None:
    """A page calls this before it reads its rows, since a second click can cut a callback short."""
    bindings = _bindings()
    with bindings.lock:
        for binding in list(bindings.by_name.values()):
            value = st.session_state.get(binding.key, binding.value)
            if value != binding.value:
                act(site, partial(binding.save, value))()
                binding.value = value


class Form:
    """Fields that are saved by a button. One whose stored value changes starts again from that."""

    def __init__(self, name: str, stored: Mapping[str, object]) -> None:
        self._stored = stored
        self.keys = {part: f"{name}-{part}-{value}" for part, value in stored.items()}

    def edits(self) -> dict[str, Any]:
        """The fields that differ from what the form showed. Call it in the button's callback."""
        held = {part: st.session_state.get(self.keys[part], v) for part, v in self._stored.items()}
        return {part: value for part, value in held.items() if value != self._stored[part]}

    def clearable(self, part: str) -> str:
        """The key for a widget with the default None, without which Streamlit cannot empty it."""
        st.session_state.setdefault(self.keys[part], self._stored[part])
        return self.keys[part]


def _bindings() -> _Bindings:
    bindings: _Bindings = st.session_state.setdefault("bindings", _Bindings())
    return bindings
