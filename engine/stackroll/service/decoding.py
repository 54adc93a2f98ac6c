"""Turns a producer's bytes into a job, or into a refusal that says what is wrong with them."""

from typing import Any

from pydantic import ValidationError
from pydantic_core import from_json

from stackroll.errors import Refused, suggest
from stackroll.limits import Limits
from stackroll.template.loader import unfit_for_json
from stackroll.template.shapes import distinct_errors, kind_of
from stackroll_schemas.diagnostics import Diagnostic
from stackroll_schemas.jobs import JOB_MODELS, Job


def max_body_bytes(limits: Limits) -> int:
    """Escaping makes text longer as JSON, so a body may be larger than what it carries."""
    return 2 * limits.max_job_bytes


def too_large(size: int, limits: Limits) -> Refused:
    return Refused(
        f"the job has {size} bytes, past the limit max_job_bytes ({limits.max_job_bytes})", "too_large"
    )


def decode_object(body: bytes, limits: Limits) -> dict[str, Any]:
    if len(body) > max_body_bytes(limits):
        raise too_large(len(body), limits)
    try:
        data = from_json(body.removeprefix(b"\xef\xbb\xbf"), allow_inf_nan=False)
    except ValueError as error:
        raise Refused(f"the body is not valid JSON: {error}") from None
    if not isinstance(data, dict):
        raise Refused(f"the body must be a JSON object, not {kind_of(data)}")
    if problem := unfit_for_json(data, limits.max_value_depth):
        raise Refused(f"the body cannot be used: {problem}")
    return data


def parse_job(data: dict[str, Any]) -> Job:
    action = data.get("action")
    if not isinstance(action, str) or action not in JOB_MODELS:
        problem = (
            "the job has no 'action'" if action is None else f"the job has the unknown action {action!r:.80}"
        )
        hint = suggest(action, JOB_MODELS) or f"choose from: {', '.join(JOB_MODELS)}"
        raise Refused.because([Diagnostic(message=problem, hint=hint)])
    model = JOB_MODELS[action]
    try:
        return model.model_validate(data)
    except ValidationError as caught:
        problems = (_explain(error, model.model_fields) for error in distinct_errors(caught)[:20])
        raise Refused.because(list({problem.message: problem for problem in problems}.values())) from None


def _explain(error: Any, fields: Any) -> Diagnostic:
    name = str(error["loc"][0])[:80] if error["loc"] else ""
    if error["type"] == "extra_forbidden":
        return Diagnostic(message=f"the job has the unknown field {name!r}", hint=suggest(name, fields))
    if error["type"] == "missing":
        return Diagnostic(message=f"the job needs the field {name!r}")
    if name == "stack" and error["type"] == "string_pattern_mismatch":
        return Diagnostic(
            message="a stack's name starts with a letter, and has only letters, digits, '_', '.' and '-'"
        )
    if name == "every":
        return Diagnostic(
            message="the job's field 'every' must be a number of seconds, from 1 to a year, or 0"
        )
    return Diagnostic(message=f"the job's field {name!r}: {error['msg']}")


def with_trace(data: dict[str, Any], header: object) -> dict[str, Any]:
    """A job continues the trace that it names or else that of its `traceparent` header."""
    text = header.decode(errors="replace") if isinstance(header, bytes | bytearray) else header
    return data | {"traceparent": text} if isinstance(text, str) and not data.get("traceparent") else data
