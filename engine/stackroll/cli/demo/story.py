"""What the demo does. It judges by asking the servers, not by the engine's word."""

import asyncio
import sys
import tempfile
from pathlib import Path

from stackroll.cli.demo.smoke_test import probe, smoke_test_hook
from stackroll.cli.following import carry_out
from stackroll.cli.printing import print_json, say, show
from stackroll.cli.running import FAILED
from stackroll.gathering import gather
from stackroll.service.access import Caller
from stackroll.service.engine import running_engine
from stackroll.service.session import Session
from stackroll.settings import Settings
from stackroll_schemas.jobs import ApplyJob, DeleteJob

_HERE = Path(__file__).parent
_STACK = "fleet"
_ACTS = (
    ("Start five web servers on release v1.", "v1", "completed", "v1"),
    ("Roll out v2: a canary, then two at a time. A smoke test judges each batch.", "v2", "completed", "v2"),
    ("Roll out a broken release. The smoke test aborts it at the canary.", "v3-broken", "failed", "v2"),
)
"""What to say, the release to apply, how the job should end, and what the fleet should then serve."""


async def play(*, as_json: bool) -> int:
    tell = say if as_json else _show_now
    report, urls, as_told = [], set[str](), True
    with tempfile.TemporaryDirectory(prefix="stackroll-demo-") as home, smoke_test_hook() as hook:
        settings = Settings(Path(home), allow_local=True, hook_hosts=("127.0.0.1",))
        async with running_engine(settings, embedded=True) as engine:
            session = Session(engine, Caller.admin())
            try:
                for number, (title, release, status, served) in enumerate(_ACTS, 1):
                    tell(f"\n{number}. {title}")
                    reply = await carry_out(session, _apply(release, hook))
                    urls.update(fleet := (await session.outputs(_STACK)).values["urls"] or ())
                    answers = [await asyncio.to_thread(probe, url) for url in fleet]
                    tell("\n".join(f"   {url}  {answer}" for url, answer in zip(fleet, answers, strict=True)))
                    report.append({"release": release, "status": reply.status, "answers": answers})
                    as_told &= reply.status == status and answers == [f"200 {served}"] * 5
            finally:
                tell(f"\n{len(_ACTS) + 1}. Take it all down.")
                await carry_out(session, DeleteJob(stack=_STACK))
    left = [url for url in urls if await asyncio.to_thread(probe, url) != "down"]
    as_told &= not left
    ending = (
        "The broken release never got past its canary, the fleet stayed healthy on v2, and nothing is left."
    )
    tell(f"\n{ending if as_told else 'The demo did not go as it should have.'}")
    if as_json:
        print_json({"ok": as_told, "releases": report, "left_running": left})
    return 0 if as_told else FAILED


def _apply(release: str, hook: str) -> ApplyJob:
    parameters = {
        "release": release,
        "python": sys.executable,
        "server": str(_HERE / "web_server.py"),
        "smoke_test": hook,
    }
    return ApplyJob(
        stack=_STACK, allow_destroy=True, **dict(gather(_HERE / "fleet.yaml", parameters=parameters))
    )


def _show_now(text: str) -> None:
    show(text)
    sys.stdout.flush()
