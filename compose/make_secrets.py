"""Writes the cluster's key and passwords to .env, and the broker's accounts to secrets/accounts.json.

It needs only Python, and never replaces secrets that exist.
"""

import base64
import hashlib
import hmac
import json
import os
import secrets
import sys
from pathlib import Path

VHOST = "stackroll"
PROJECT = "default"

NOTHING = "^$"
JOBS = r"^stackroll\.jobs$"
# Server-named queues, and aio-pika's. Not amq.default, through which one can publish to any queue.
OWN_QUEUES = r"^amq(\.gen-|_)"
HOOK_QUEUES = rf"^stackroll\.hooks\.{PROJECT}\."

# What each account may declare, write to and read from.
ACCOUNTS = {
    "engine": (".*", ".*", ".*"),
    "producer": (OWN_QUEUES, JOBS, OWN_QUEUES),
    "hook": (f"{HOOK_QUEUES}|{OWN_QUEUES}", JOBS, f"{HOOK_QUEUES}|{OWN_QUEUES}"),
    "observer": (OWN_QUEUES, OWN_QUEUES, rf"{OWN_QUEUES}|^stackroll\.events$"),
}
OWN_PROJECTS_EVENTS = rf"^[^.#]+\.[^.#]+\.{PROJECT}\."


def password_hash(password):
    salt = os.urandom(4)
    return base64.b64encode(salt + hashlib.sha256(salt + password.encode()).digest()).decode()


def broker_definitions(passwords):
    observer = {"user": "observer", "vhost": VHOST, "exchange": "stackroll.events"}
    return {
        "vhosts": [{"name": VHOST}],
        "users": [
            {
                "name": name,
                "password_hash": password_hash(password),
                "hashing_algorithm": "rabbit_password_hashing_sha256",
                "tags": [],
            }
            for name, password in passwords.items()
        ],
        "permissions": [
            {"user": name, "vhost": VHOST, "configure": configure, "write": write, "read": read}
            for name, (configure, write, read) in ACCOUNTS.items()
        ],
        "topic_permissions": [observer | {"write": NOTHING, "read": OWN_PROJECTS_EVENTS}],
    }


def main(folder):
    if (folder / ".env").exists():
        sys.exit(f"{folder / '.env'} exists, and the cluster's data cannot be read without it")
    key, passwords = os.urandom(32), {name: secrets.token_hex(24) for name in ACCOUNTS}
    hook_secret = hmac.digest(key, f"use:hooks:{PROJECT}".encode(), "sha256")  # As `stackroll hook secret`.
    settings = {f"{name.upper()}_PASSWORD": password for name, password in passwords.items()} | {
        "DATABASE_PASSWORD": secrets.token_hex(24),
        "STACKROLL_KEY": base64.urlsafe_b64encode(key).decode(),
        "STACKROLL_HOOK_SECRET": f"whsec_{base64.b64encode(hook_secret).decode()}",
    }
    # The broker's user in its container must read the file, so it is the folder that keeps others out.
    (folder / "secrets").mkdir(mode=0o700, exist_ok=True)
    (folder / "secrets/accounts.json").write_text(json.dumps(broker_definitions(passwords), indent=2))
    (folder / "secrets/accounts.json").chmod(0o644)
    (folder / ".env").touch(mode=0o600)
    (folder / ".env").write_text("".join(f"{name}={value}\n" for name, value in settings.items()))


if __name__ == "__main__":
    main(Path(__file__).parent)
