"""The HTTP session of a pull: no redirect, no proxy, and patience with a busy server."""

from http import HTTPStatus
from typing import Any

import requests
from requests.adapters import HTTPAdapter
from urllib3 import Retry

WHILE_BUSY = Retry(
    total=4,
    connect=0,
    read=False,
    other=0,
    status_forcelist=(HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE),
    backoff_factor=1,
    retry_after_max=120,
    raise_on_status=False,
)
"""It waits as long as Retry-After says, or else 0, 2, 4 and 8 seconds."""


class _Adapter(HTTPAdapter):
    def add_headers(self, request: requests.PreparedRequest, **_: Any) -> None:
        """Drop dicomweb-client's Host, which lacks the port (RFC 9110 7.2). urllib3's has it."""
        request.headers.pop("Host", None)


def web_session() -> requests.Session:
    session = requests.Session()
    session.trust_env, session.max_redirects = False, 0
    for scheme in ("http://", "https://"):
        session.mount(scheme, _Adapter(max_retries=WHILE_BUSY))
    return session
