"""Turns the core's records into bytes. A record with a secret anywhere in it is sealed whole."""

import json
import secrets
from functools import cache
from typing import Any, TypeVar

from pydantic import TypeAdapter

from stackroll_schemas.sealing import SEALED, Keyring
from stackroll_schemas.values import Secret

T = TypeVar("T")

_PURPOSE = b"store"
# Marks secrets in the JSON. It is random, so no user's data can pass for one, and is sealed with the record.
_MARK = secrets.token_hex(16)
_MARK_BYTES = _MARK.encode()


class Codec:
    def __init__(self, keyring: Keyring) -> None:
        self._keyring = keyring

    def pack(self, record: Any) -> bytes:
        data = _adapter(record.__class__).dump_json(record, exclude_defaults=True, fallback=_mark)
        return self.seal(_MARK_BYTES + data) if _MARK_BYTES in data else data

    def unpack(self, kind: type[T], data: bytes) -> T:
        adapter: TypeAdapter[T] = _adapter(kind)  # type: ignore[arg-type]
        if data[:1] != SEALED:
            return adapter.validate_json(data)
        opened = self.open(data)
        mark, text = opened[: len(_MARK)].decode(), opened[len(_MARK) :]
        return adapter.validate_python(
            json.loads(text, object_hook=lambda m: Secret(*m[mark]) if mark in m else m)
        )

    def seal(self, data: bytes) -> bytes:
        return self._keyring.seal(data, _PURPOSE)

    def reseal(self, data: bytes | None) -> bytes | None:
        """The data under the first key, if it was under another."""
        return self.seal(self.open(data)) if data and self._keyring.is_stale(data) else None

    def open(self, data: bytes) -> bytes:
        return self._keyring.open(data, _PURPOSE)


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def _mark(value: object) -> Any:
    if not isinstance(value, Secret):
        raise TypeError(f"a {type(value).__name__} cannot be stored")
    return {_MARK: [value.value, sorted(value.origins)]}
