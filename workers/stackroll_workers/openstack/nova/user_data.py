"""A server's user data, in each of Heat's three formats."""

import json
from collections.abc import Iterator
from contextlib import contextmanager

from stackroll_schemas.values import redact
from stackroll_workers.guests.boot import boot_message, mime_part, software_config_user_data
from stackroll_workers.openstack.client import Json
from stackroll_workers.openstack.errors import CloudError
from stackroll_workers.openstack.nova.server_properties import ServerProperties, encoded
from stackroll_workers.resource_type import Context, PermanentError

MAX_ENCODED_BYTES = 65535

_RUNNER = """\
#!/bin/sh
folder=/var/lib/heat-cfntools
log=/var/log/heat-provision.log
(umask 077 && : >>"$log")
chmod 700 "$folder/cfn-userdata"
if [ "$(head -c 2 "$folder/cfn-userdata")" = '#!' ]; then
    "$folder/cfn-userdata" >>"$log" 2>&1 || exit
fi
date >"$folder/provision-finished"
"""


def user_data_for(ctx: Context, want: ServerProperties) -> str | None:
    """As Nova takes it."""
    data = encoded(_text(ctx, want))
    if len(data) > MAX_ENCODED_BYTES:
        raise PermanentError(
            f"its user data takes {len(data)} bytes in base64; Nova takes {MAX_ENCODED_BYTES}"
        )
    return data or None


@contextmanager
def unquoted(request: Json) -> Iterator[None]:
    """Nova may quote a request that it refuses, and in base64 a secret would escape masking."""
    encodings = [request.get("user_data"), *(file["contents"] for file in request.get("personality", ()))]
    try:
        yield
    except CloudError as error:
        error.args = (redact(str(error), list(filter(None, encodings))),)
        raise


def _text(ctx: Context, want: ServerProperties) -> str:
    if want.user_data_format == "RAW":
        return want.user_data
    account = f"#cloud-config\nuser: {json.dumps(want.admin_user)}\n"
    parts = [mime_part(account, "cloud-config", "admin-user")] if want.admin_user else []
    if want.user_data_format == "SOFTWARE_CONFIG":
        return software_config_user_data(want.user_data, ctx.task.poll_url, parts)
    parts.append(mime_part(want.user_data, "x-cfninitdata", "cfn-userdata"))
    if ctx.task.metadata:  # For cfn-init, which the script may call.
        parts.append(mime_part(json.dumps(ctx.task.metadata), "x-cfninitdata", "cfn-init-data"))
    return boot_message([*parts, mime_part(_RUNNER, "x-shellscript", "run-userdata")])
