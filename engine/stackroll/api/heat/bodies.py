"""What Heat's clients send, and the jobs that it stands for."""

from typing import Annotated, Any, TypeVar

from fastapi import Request
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from stackroll.api.common import read_object
from stackroll.api.heat.wording import commas
from stackroll.errors import Refused, unless_refused
from stackroll.service.decoding import parse_job
from stackroll.service.session import Session
from stackroll.template.shapes import distinct_errors
from stackroll_schemas.jobs import Job, Reply
from stackroll_schemas.sources import Source

_MAX_TIMEOUT_MINUTES = 366 * 24 * 60

Tag = Annotated[str, Field(pattern=r"^[^,\x00]*$", max_length=80)]
Tags = Annotated[list[Tag], BeforeValidator(lambda tags: commas(tags) if isinstance(tags, str) else tags)]


class Body(BaseModel):
    """As in Heat, an unknown field is ignored."""

    model_config = ConfigDict(defer_build=True, hide_input_in_errors=True)


class StackBody(Body):
    stack_name: Any = None
    template: str | dict[str, Any] = {}
    files: dict[str, str] = {}
    environment: str | dict[str, Any] = {}
    environment_files: list[str] = []
    parameters: dict[str, Any] = {}
    clear_parameters: list[str] = []
    tags: Tags | None = None
    timeout_mins: int | None = Field(default=None, ge=0, le=_MAX_TIMEOUT_MINUTES)
    disable_rollback: bool | None = None
    adopt_stack_data: str | dict[str, Any] | None = None
    template_url: Any = None
    files_container: Any = None

    def changes(self) -> Source:
        """The source as far as it was given."""
        for name in ("template_url", "files_container"):
            if getattr(self, name):
                raise Refused(f"this server fetches nothing, so {name} cannot be used; send the text itself")
        return Source(
            template=self.template,
            files=self.files,
            # Beside the files, Heat's client sends its own merge of them, which Heat ignores.
            environment={} if self.environment_files else self.environment,
            environment_files=self.environment_files,
            parameters=self.parameters,
        )

    def source(self) -> Source:
        source = self.changes()
        if not source.template:
            raise Refused("the request has no template")
        return source


B = TypeVar("B", bound=Body)


async def read_body(request: Request, model: type[B]) -> B:
    """A field that is null counts as left out."""
    given = {name: value for name, value in (await read_object(request)).items() if value is not None}
    try:
        return model.model_validate(given)
    except ValidationError as caught:
        problems = (f"the field {e['loc'][0]!r}: {e['msg']}" for e in distinct_errors(caught)[:20])
        raise Refused("\n".join(problems)) from None


def job_for(action: str, stack: Any, source: Source | None = None, **fields: Any) -> Any:
    if stack is None:
        raise Refused("the request has no stack_name")
    return parse_job({"action": action, "stack": stack, **dict(source or {}), **fields})


async def submit(session: Session, job: Job) -> Reply:
    """Returns once the stack shows the job's effect, which `--wait` relies on."""
    return unless_refused(await session.submit(job))
