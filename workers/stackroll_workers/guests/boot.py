"""What a server is told at boot, so that its os-collect-config polls the engine."""

import json
from typing import Any, Literal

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


def software_config_user_data(user_data: str, poll_url: str | None) -> str:
    """A MIME message for cloud-init: the user's own data, which may be such a message, and the settings."""
    from email import message_from_string
    from email.message import Message
    from email.mime.multipart import MIMEMultipart
    from email.mime.text import MIMEText

    def part(text: str, subtype: str, filename: str) -> Message:
        message = MIMEText(text, subtype)
        message.add_header("Content-Disposition", "attachment", filename=filename)
        return message

    parts = [part(_PART_HANDLER, "part-handler", "part-handler.py")]
    if (given := message_from_string(user_data)).is_multipart():
        parts += [inner for inner in given.walk() if not inner.is_multipart()]
    elif user_data:
        parts.append(part(user_data, "plain", "user-data"))  # cloud-init tells its kind by the first line.
    if poll_url:
        settings = {"os-collect-config": collector_settings(poll_url), "deployments": []}
        parts.append(part(json.dumps(settings), "x-cfninitdata", "cfn-init-data"))
    return MIMEMultipart(_subparts=parts).as_string()
