"""Whatever a producer sends gets a reply that says what is wrong: never an exception."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

from stackroll.errors import Refused
from stackroll.limits import Limits
from stackroll.service.decoding import decode_object, parse_job
from stackroll.service.submission import refusal_reply
from stackroll_schemas.jobs import JOB_MODELS

FIELDS = sorted({name for model in JOB_MODELS.values() for name in model.model_fields} - {"action"})
text = st.text(st.characters(), max_size=12) | st.sampled_from(["app", "\0", "\ud800", "approve", ""])
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | text | st.just(10**400),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(text, inner, max_size=3),
    max_leaves=6,
)
jobs = st.builds(
    lambda action, fields: {"action": action, "stack": "app"} | fields,
    st.sampled_from(sorted(JOB_MODELS)) | values,
    st.dictionaries(st.sampled_from(FIELDS) | text, values, max_size=4),
)
bodies = jobs.map(lambda job: json.dumps(job).encode())
damaged = st.builds(
    lambda body, at, noise: body[:at] + noise + body[at + 1 :],
    bodies,
    st.integers(0, 60),
    st.binary(max_size=3),
)


@settings(max_examples=600)
@given(bodies | damaged | st.binary() | st.sampled_from([b"[" * 100_000, b'{"a":' * 5000, b"1" * 100_000]))
def test_a_body_is_a_job_that_can_be_stored_or_a_refusal_that_can_be_sent(body):
    try:
        job = parse_job(decode_object(body, Limits()))
    except Refused as refusal:
        job, reply = None, refusal_reply(None, refusal)
    if job:
        assert parse_job(json.loads(job.model_dump_json())) == job
    else:
        assert json.loads(reply.model_dump_json())["reason"]
