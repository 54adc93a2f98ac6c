"""Values in the forms that Heat's clients expect."""

import json
from typing import Any

from stackroll_schemas.values import Value, mask

NO_DESCRIPTION = "No description"
NO_OUTPUT_DESCRIPTION = "No description given"
STATE_CHANGED = "state changed"


def stack_reason(action: str, status: str, reason: str) -> str:
    """`openstack stack hook poll` finds where an operation began by these words."""
    if status == "IN_PROGRESS":
        return f"Stack {action} started"
    return reason or f"Stack {action} {'completed successfully' if status == 'COMPLETE' else 'failed'}"


def parameter_texts(
    values: dict[str, Value], types: dict[str, Any], project: str, name: str, stack_id: str
) -> dict[str, str]:
    def text(key: str, value: Any) -> str:
        if isinstance(value, list) and types.get(key) == "comma_delimited_list":
            return ",".join(map(str, value))
        return json.dumps(value) if isinstance(value, dict | list) else str(value)

    pseudo = {"OS::stack_id": stack_id, "OS::project_id": project, "OS::stack_name": name}
    return pseudo | {key: text(key, value) for key, value in mask(values).items()}


def commas(text: str) -> list[str]:
    return [word for word in text.split(",") if word]
