"""The text that a stack is made from."""

from typing import Any, Literal

from pydantic import Field

from stackroll_schemas.base import Input


class Source(Input):
    template: str | dict[str, Any] = Field(repr=False)
    """YAML or JSON text, or the same already parsed."""
    template_name: str = "template"
    """What diagnostics call the template. Its files are found relative to this name."""
    files: dict[str, str] = Field(default={}, repr=False)
    """Nested templates, environments and `get_file` contents, by name."""
    environment: str | dict[str, Any] = Field(default={}, repr=False)
    environment_files: list[str] = []
    """Names in `files`. They are merged in order, over `environment`."""
    parameters: dict[str, Any] = Field(default={}, repr=False)


class Adopted(Input):
    """An object that exists already."""

    physical_id: str | None = None
    attributes: dict[str, Any] = Field(default={}, repr=False)
    pseudo_parameters: dict[Literal["OS::stack_id", "OS::stack_name"], str] = {}
    """For the stack or a nested one, what these were. They stay so, since its objects may hold them."""
