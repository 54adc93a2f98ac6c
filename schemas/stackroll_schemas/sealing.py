"""Authenticated encryption of what goes into the store and onto the broker."""

import base64
import hmac
import os

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

SEALED = b"\x01"
"""The first byte of sealed data: the format's version, and never the start of JSON."""

_KEY_ID_END, _SALT_END = 5, 21
_NONCE = bytes(12)  # Safe to fix, because each message has a key of its own.


class SealError(ValueError):
    """Data that none of our keys opens, or a key that is not one."""


class Keyring:
    """Seals with its first key and opens with any, so that keys can be rotated."""

    def __init__(self, keys: str) -> None:
        """`keys` is one or more keys, separated by commas."""
        self._keys = {_derive(key, b"id")[:4]: key for key in map(_decode, keys.split(","))}
        self._first_id = next(iter(self._keys))

    @staticmethod
    def new_key() -> str:
        return base64.urlsafe_b64encode(os.urandom(32)).decode()

    def seal(self, data: bytes, purpose: bytes) -> bytes:
        header = SEALED + self._first_id + os.urandom(_SALT_END - _KEY_ID_END)
        return header + AESGCM(_derive(self._keys[self._first_id], header)).encrypt(_NONCE, data, purpose)

    def open(self, sealed: bytes, purpose: bytes) -> bytes:
        if sealed[:1] != SEALED:
            raise SealError("the data is not sealed")
        key = self._keys.get(sealed[1:_KEY_ID_END])
        if key is None:
            raise SealError("the data was sealed with another key: check STACKROLL_KEY")
        try:
            return AESGCM(_derive(key, sealed[:_SALT_END])).decrypt(_NONCE, sealed[_SALT_END:], purpose)
        except InvalidTag:
            raise SealError("the data was changed after it was sealed") from None

    def is_stale(self, data: bytes) -> bool:
        """Whether data is sealed, and with a key other than the first."""
        return data[:1] == SEALED and data[1:_KEY_ID_END] != self._first_id

    def derived(self, label: str) -> list[bytes]:
        """A secret for one use, from each key, the first key's first."""
        return [_derive(key, b"use:" + label.encode()) for key in self._keys.values()]


def _derive(key: bytes, label: bytes) -> bytes:
    return hmac.digest(key, label, "sha256")


def _decode(text: str) -> bytes:
    try:
        key = base64.urlsafe_b64decode(text.strip() + "=")
    except ValueError:
        key = b""
    if len(key) != 32:
        raise SealError("a key must be 32 bytes in URL-safe base64")
    return key
