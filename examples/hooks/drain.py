"""Before a batch, take its members out of HAProxy and let their requests finish. Afterwards, put them back.

    gates: {drain: {when: before_batch, queue: drain}}

HAPROXY_SOCKET is a `stats socket` with `level admin`. The member 0 of the group web is the server web/0.
"""

import asyncio
import csv
import os
from contextlib import closing

from stackroll.hooks import BatchEnding, GateQuestion, Verdict, abort, approve, hook, wait


async def haproxy(command: str) -> str:
    reader, writer = await asyncio.open_unix_connection(os.environ["HAPROXY_SOCKET"])
    with closing(writer):
        writer.write(f"{command}\n".encode())
        return (await reader.read()).decode().strip()


async def sessions_by_server() -> dict[str, int]:
    rows = csv.DictReader((await haproxy("show stat")).splitlines())
    return {f"{row['# pxname']}/{row['svname']}": int(row["scur"]) for row in rows}


@hook
async def drain(request: GateQuestion) -> Verdict:
    servers = [member.path for member in request.members if member.action != "create"]
    if unknown := set(servers) - set(await sessions_by_server()):
        return abort(f"HAProxy has no server {', '.join(sorted(unknown))}")
    for server in servers:
        if complaint := await haproxy(f"set server {server} state drain"):
            return abort(f"HAProxy did not drain {server}: {complaint}")
    sessions = await sessions_by_server()
    if busy := sum(sessions[server] for server in servers):
        return wait(f"open sessions: {busy}", retry_in=1)
    return approve(f"drained {', '.join(servers)}")


@drain.on_closed
async def restore(batch: BatchEnding) -> None:
    known = await sessions_by_server()
    for member in batch.members:
        is_gone = member.action == "delete" and batch.outcome == "completed"
        if member.path in known and not is_gone:
            await haproxy(f"set server {member.path} state ready")


if __name__ == "__main__":
    drain.run(queue="drain")
