"""What a server is told at boot, so that its os-collect-config polls the engine."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import quote

if TYPE_CHECKING:
    from email.message import Message

ConfigTransport = Literal["POLL_SERVER_CFN", "POLL_SERVER_HEAT", "POLL_TEMP_URL", "ZAQAR_MESSAGE"]
"""Heat's ways to reach an agent. Here each means the same: the agent polls a signed URL."""

# cloud-init runs this for each part of the type that it lists. The agent looks for its first settings there.
_PART_HANDLER = """\
#part-handler
import os

FOLDER = "/var/lib/heat-cfntools"


def list_types():
    return ["text/x-cfninitdata"]


def handle_part(data, ctype, filename, payload):
    if ctype in list_types():
        if not os.path.isdir(FOLDER):
            os.makedirs(FOLDER, 0o700)
        with open(os.path.join(FOLDER, os.path.basename(filename)), "wb") as file:
            file.write(payload if isinstance(payload, bytes) else payload.encode("utf-8"))
"""


def collector_settings(poll_url: str | None) -> dict[str, Any]:
    """The `os-collect-config` section of a server's metadata."""
    return {"collectors": ["request"], "request": {"metadata_url": poll_url}} if poll_url else {}


def software_config_user_data(user_data: str, poll_url: str | None, extra: Sequence["Message"] = ()) -> str:
    """The user's own data, which may be a MIME message or an Ignition config, with the agent's settings."""
    from email import message_from_string

    settings = json.dumps({"os-collect-config": collector_settings(poll_url), "deployments": []})
    if ignition := _as_ignition(user_data):
        source = {"source": f"data:,{quote(settings)}"}
        file = {"path": "/var/lib/heat-cfntools/cfn-init-data", "mode": 0o640, "contents": source}
        if str(ignition["ignition"]["version"]).startswith("2."):
            file["filesystem"] = "root"
        ignition.setdefault("storage", {}).setdefault("files", []).extend([file] if poll_url else [])
        return json.dumps(ignition)
    parts = list(extra)
    if (given := message_from_string(user_data)).is_multipart():
        parts += [inner for inner in given.walk() if not inner.is_multipart()]
    elif user_data:  # cloud-init tells its kind by the first line.
        parts.append(mime_part(user_data, "plain", "user-data"))
    if poll_url:
        parts.append(mime_part(settings, "x-cfninitdata", "cfn-init-data"))
    return boot_message(parts)


def boot_message(parts: Sequence["Message"]) -> str:
    """For cloud-init, which writes each `x-cfninitdata` part to a file where Heat's agents look."""
    from email.mime.multipart import MIMEMultipart

    handler = mime_part(_PART_HANDLER, "part-handler", "part-handler.py")
    return MIMEMultipart(_subparts=[handler, *parts]).as_string()


def mime_part(text: str, subtype: str, filename: str | None) -> "Message":
    from email.mime.text import MIMEText

    message = MIMEText(text, subtype)
    if filename:
        message.add_header("Content-Disposition", "attachment", filename=filename)
    return message


def _as_ignition(user_data: str) -> dict[str, Any] | None:
    try:
        config = json.loads(user_data)
        return dict(config) if config["ignition"]["version"] else None
    except (ValueError, KeyError, TypeError):
        return None
