"""Streamlit asks an outside host for this machine's public address. No option stops that."""

from streamlit import net_util


def stop_address_lookup() -> None:
    """It would ask when it listens on every interface, and when another origin calls."""
    net_util.get_external_ip = lambda: None  # type: ignore[assignment]
