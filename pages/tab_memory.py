"""What can identify a patient lives only here, in the server's memory of one browser tab."""

from dataclasses import dataclass, field

import streamlit as st

from data.dicom.origin import Origin
from data.errors import UnreadableError
from data.reading import Skipped


@dataclass(repr=False)
class TabMemory:
    """About the tab's latest upload."""

    upload_id: str = ""
    names: dict[str, str] = field(default_factory=dict)
    """Series descriptions or file names, by scan ID, like `origins`."""
    origins: dict[str, Origin] = field(default_factory=dict)
    errors: list[UnreadableError] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)


def tab_memory() -> TabMemory:
    memory: TabMemory = st.session_state.setdefault("tab_memory", TabMemory())
    return memory


def remember(memory: TabMemory) -> None:
    st.session_state.tab_memory = memory
