"""Starting Streamlit. This module does not import the pages, which load once it is configured."""

from pathlib import Path

from streamlit import net_util
from streamlit.web import cli


def run_app(script: Path, *, host: str, port: int) -> None:
    """Serve `script` as `streamlit run` does, and exit the process when the server stops."""
    stop_address_lookup()  # Streamlit prints its addresses before it loads the script
    options = [f"--server.port={port}", f"--server.address={host}"]
    cli.main(["run", str(script), *options], prog_name="streamlit")


def stop_address_lookup() -> None:
    """Keep Streamlit from asking an outside host for this machine's public address.

    It asks when it listens on every interface and when another origin calls. No option stops both.
    """
    net_util.get_external_ip = lambda: None  # type: ignore[assignment]
