"""How this machine sends, from `CANDIDSCAN_SEND_*` variables. None of it is stored."""

import re
import ssl
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from candidscan.service.errors import ServerError
from candidscan.service.pacs.sending.destination import AE_TITLE

PREFIX = "CANDIDSCAN_SEND_"
KINDS = {"seg", "sr", "pdf", "images"}
BAD_TLS_FILES = (
    f"A file that {PREFIX}CA_FILE, {PREFIX}CERTIFICATE_FILE or {PREFIX}KEY_FILE names is missing, "
    "is not PEM, or has a passphrase."
)


class SendSettings(BaseSettings):
    """The variables that docs/sending.md lists."""

    model_config = SettingsConfigDict(env_prefix=PREFIX, env_ignore_empty=True)

    ae_title: str = "CANDIDSCAN"
    objects: Annotated[set[str], NoDecode] = KINDS
    timeout_seconds: float = Field(default=60, gt=0, le=3600)
    token: SecretStr = SecretStr("")
    user: str = ""
    password: SecretStr = SecretStr("")
    ca_file: Path | None = None
    certificate_file: Path | None = None
    key_file: Path | None = None

    @classmethod
    def read(cls) -> Self:
        """Read the environment. Raises ServerError, which names a variable but not its value."""
        try:
            return cls()
        except ValidationError as error:
            wrong = (
                f"{PREFIX}{str(e['loc'][0]).upper()}: {e['msg'].removeprefix('Value error, ')}."
                for e in error.errors()
            )
            raise ServerError(" ".join(wrong)) from None

    def tls(self) -> ssl.SSLContext:
        """Set up TLS that checks the peer and its name. Raises ServerError for a bad file."""
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
            if self.certificate_file:
                # Without a password, OpenSSL would wait for one at the terminal.
                context.load_cert_chain(self.certificate_file, self.key_file, password="")
        except OSError as error:
            raise ServerError(BAD_TLS_FILES) from error
        return context

    @field_validator("ae_title")
    @classmethod
    def _valid_title(cls, typed: str) -> str:
        if not re.fullmatch(AE_TITLE, typed.strip()):
            raise ValueError("It takes at most 16 ASCII characters, and no backslash")
        return typed.strip()

    @field_validator("objects", mode="before")
    @classmethod
    def _listed(cls, typed: str | set[str]) -> set[str]:
        kinds = set(re.findall(r"[^\s,;]+", typed.lower())) if isinstance(typed, str) else typed
        if kinds - KINDS or not kinds & {"pdf", "images"}:
            raise ValueError("It lists pdf or images or both, and may add seg and sr")
        return kinds

    @field_validator("token")
    @classmethod
    def _fit_for_a_header(cls, typed: SecretStr) -> SecretStr:
        token = typed.get_secret_value().strip()
        if not re.fullmatch(r"[!-~]*", token):
            raise ValueError("It takes only the token, in ASCII and without spaces")
        return SecretStr(token)
