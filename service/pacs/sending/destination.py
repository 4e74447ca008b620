"""Where results go, which is stored and so holds no credential, and what a PACS can answer."""

import ipaddress
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self
from urllib.parse import quote, unquote, urlsplit

from pydicom import Dataset

from candidscan.service.errors import SiteError
from candidscan.service.jobs.jobs import TryLaterError

PORTS = {"dicom": 104, "dicom-tls": 2762, "http": 80, "https": 443}
AE_TITLE = r"[!-\[\]-~]([ -\[\]-~]{0,14}[!-\[\]-~])?"
"""PS3.5 6.2: at most 16 ASCII characters, and no backslash."""
FORMS = (
    "A destination is dicom://AE_TITLE@HOST:PORT, dicom-tls://AE_TITLE@HOST:PORT, "
    "or a DICOMweb address such as https://HOST/dicom-web."
)
NO_CREDENTIALS = (
    "A destination is stored and shown, so it cannot hold a user, a password or a query. "
    "Set CANDIDSCAN_SEND_TOKEN, or CANDIDSCAN_SEND_USER and CANDIDSCAN_SEND_PASSWORD."
)
BAD_AE_TITLE = (
    "Put the PACS's AE title before the host, as in dicom://PACS@HOST:104. "
    "It has at most 16 ASCII characters, and no backslash."
)
DUPLICATE, CLASS_NOT_SUPPORTED = 0x0111, 0x0122
OUT_OF_RESOURCES = range(0xA700, 0xA800)
"""C-STORE and STOW-RS share these codes (PS3.4 B.2.3)."""
BROKE_OFF = "it broke off, or did not answer in time"

Store = Callable[[Dataset], None]
"""Returns once the PACS has the object. Raises RefusedError, or TryLaterError if none can go."""


@dataclass(frozen=True)
class Destination:
    scheme: str
    host: str
    port: int
    ae_title: str = ""
    """Empty for DICOMweb, as `path` is for a DICOM node."""
    path: str = ""

    @classmethod
    def parse(cls, typed: str) -> Self:
        """Read a destination from its URL. Raises SiteError, which never repeats what was typed."""
        try:
            url = urlsplit(typed.strip())
            host, port = (url.hostname or "").encode("idna").decode(), url.port
        except ValueError as error:
            raise SiteError(FORMS) from error
        if url.scheme not in PORTS or not re.fullmatch(r"[\w.:-]+", host) or port == 0:
            raise SiteError(FORMS)
        is_web, port = url.scheme.startswith("http"), port or PORTS[url.scheme]
        if url.password is not None or url.query or (is_web and url.username is not None):
            raise SiteError(NO_CREDENTIALS)
        if url.fragment or (url.path.strip("/") and not is_web):
            raise SiteError(FORMS)
        if is_web:
            path = url.path.rstrip("/").removesuffix("/studies")
            return cls(url.scheme, host, port, path=quote(path, safe="/%:@"))
        ae_title = unquote(url.username or "").strip()
        if not re.fullmatch(AE_TITLE, ae_title):
            raise SiteError(BAD_AE_TITLE)
        return cls(url.scheme, host, port, ae_title)

    @property
    def has_tls(self) -> bool:
        return self.scheme in ("dicom-tls", "https")

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    def __str__(self) -> str:
        called = f"{quote(self.ae_title, safe='')}@" if self.ae_title else ""
        host = f"[{self.host}]" if ":" in self.host else self.host
        port = "" if self.port == PORTS[self.scheme] and not called else f":{self.port}"
        return f"{self.scheme}://{called}{host}{port}{self.path}"


class RefusedError(TryLaterError):
    """The PACS would not take one object, but may take the others. The message says why."""

    @classmethod
    def of(cls, status: int) -> "RefusedError":
        """The PACS's own comment is left out, since it may name the patient."""
        if status == CLASS_NOT_SUPPORTED:
            return cls("it does not take this kind of object")
        meaning = ", out of resources" if status in OUT_OF_RESOURCES else ""
        return cls(f"status {status:04X}{meaning}")
