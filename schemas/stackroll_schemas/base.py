"""What all messages share."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from stackroll_schemas import describes_fields

Name = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_.-]*$", max_length=180)]
"""A stack's name. With a project's name it must fit an AMQP routing key."""

PROJECT_PATTERN = r"^[A-Za-z0-9_-]{1,48}$"
PROJECT_RULE = "a project's name has up to 48 letters, digits, '_' and '-'"
OWN_PROJECT = "~"
"""In the path of a native route, the project that the token is for."""

Action = Literal["INIT", "CREATE", "UPDATE", "DELETE", "ROLLBACK", "SUSPEND", "RESUME", "CHECK", "ADOPT"]
Status = Literal["IN_PROGRESS", "COMPLETE", "FAILED"]


class Model(BaseModel):
    """Something that stackroll writes. Readers ignore fields that a later release adds."""

    # A command uses few of the models, so each is built on first use.
    model_config = ConfigDict(defer_build=True, use_attribute_docstrings=describes_fields)


class Input(Model):
    """Something that a user writes, where an unknown field is a mistake worth reporting."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, hide_input_in_errors=True)


class Message(Model):
    """The whole body of a message."""

    version: Literal[1] = 1
    """Changes only when a reader of the previous version would misread the message."""
