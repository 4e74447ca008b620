"""Encrypts the temporary files in which large uploads wait while their request is read."""

import io
import secrets
from tempfile import SpooledTemporaryFile
from typing import Any

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from starlette import formparsers

BLOCK_BYTES, KEY_BYTES = 16, 32
PIECE_BYTES = 1 << 20


class EncryptedTemporaryFile(SpooledTemporaryFile[bytes]):
    """Written once from its start, then read with `seek` and `read`, as Starlette does.

    Its key exists only in this object. AES-CTR keeps each byte in its place, so seeking works.
    """

    def __init__(self, max_size: int) -> None:
        super().__init__(max_size)
        self._algorithm = algorithms.AES(secrets.token_bytes(KEY_BYTES))

    def write(self, content: Any) -> int:
        return super().write(self._with_key_stream(self.tell(), content))

    def read(self, size: int = -1, /) -> bytes:
        plain = io.BytesIO()  # filled in pieces, or a large file would be in memory twice
        while True:
            left = PIECE_BYTES if size < 0 else min(PIECE_BYTES, size - plain.tell())
            if not plain.write(self._with_key_stream(self.tell(), super().read(left))):
                return plain.getvalue()

    def _with_key_stream(self, offset: int, content: bytes) -> bytes:
        """Encrypt or decrypt, which are the same, the bytes that start at this offset."""
        block, within = divmod(offset, BLOCK_BYTES)
        cipher = Cipher(self._algorithm, modes.CTR(block.to_bytes(BLOCK_BYTES))).encryptor()
        cipher.update(bytes(within))
        return cipher.update(content)


def encrypt_uploads() -> None:
    """Starlette parses both the API's and Streamlit's uploads, and has no option for the file."""
    vars(formparsers)["SpooledTemporaryFile"] = EncryptedTemporaryFile
