"""The secrets that the engine derives from its key, for gates, hooks and digests."""

import base64
import hmac

from stackroll_schemas.sealing import Keyring

GATE_TOKEN_PREFIX = "srg_"


def gate_token(keyring: Keyring, gate_id: str) -> str:
    return _gate_tokens(keyring, gate_id)[0]


def answers_gate(keyring: Keyring, gate_id: str, token: str) -> bool:
    return any(
        hmac.compare_digest(token.encode(), known.encode()) for known in _gate_tokens(keyring, gate_id)
    )


def hook_secrets(keyring: Keyring, project: str) -> list[str]:
    """What a project's hooks verify requests with. During a rotation, requests are signed with each."""
    return [f"whsec_{base64.b64encode(secret).decode()}" for secret in keyring.derived(f"hooks:{project}")]


def digests(keyring: Keyring, data: bytes) -> list[str]:
    """Keyed, since a plain hash would let a reader test guesses at a hidden parameter."""
    return [hmac.digest(secret, data, "sha256").hex() for secret in keyring.derived("digests")]


def _gate_tokens(keyring: Keyring, gate_id: str) -> list[str]:
    return [GATE_TOKEN_PREFIX + secret.hex() for secret in keyring.derived(f"gate:{gate_id}")]
