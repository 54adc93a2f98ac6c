"""The promises, judged by the world, the hooks, the broker's listeners and the rows."""

import json
from collections import defaultdict

from stackroll_schemas.values import reveal
from tests.simulation.cluster import CATALOG, PROJECT, TYPES
from tests.simulation.world import TAMPERED

MARKER = "hunter2-marker"


class Promises:
    def __init__(self, cluster):
        self._cluster, self._world, self._require = cluster, cluster.world, cluster.chaos.require
        self._jobs, self._asked, self._closed, self._approved = [], {}, set(), []

    def note_job(self, job):
        self._jobs.append(job)

    def note_hook_call(self, message):
        """True for a request that the hook has not seen before."""
        gate = message["data"]["gate"]
        if message["type"] == "stackroll.batch.closed":
            self._closed.add(gate)
            return False
        return self._asked.setdefault(gate, message) is message

    def note_verdict(self, question, job):
        self._jobs.append(job)
        if job.verdict == "approve":
            self._approved.append(question)

    def watch_pool(self, fleet):
        def watch(task):
            if task.stack == fleet.name and "/" in task.path:
                header = self._cluster.headers()[task.stack_id]
                # The first create, or what finishes or undoes it, has no pool to protect. Nor has a delete.
                if header.completed and header.operation.action != "DELETE":
                    if "server" not in task.properties:
                        self._check_size(fleet, task)
                    self._check_drained(task)

        self._world.watchers.append(watch)

    def check_world(self):
        """P3, for stacks that are at rest."""
        for stack_id, header in self._cluster.headers().items():
            rows = [r for r in self._cluster.resources(stack_id) if CATALOG.get(r.type) in TYPES]
            objects = {item.id: item for item in self._world.of(stack_id)}
            self._require(not (header.gone and objects), "P3", "left after a delete:", *objects.values())
            for row in rows:
                self._require(row.status != "IN_PROGRESS", "P6", row.path, "is still in progress")
                if row.established and not row.broken:
                    found = objects.pop(row.physical_id, None)
                    as_stored = found and found.properties == reveal(row.properties)
                    self._require(as_stored, "P3", row.path, "is", found, "and not", reveal(row.properties))
            failed = {row.id for row in rows if row.broken}  # Deleting these removes what they left.
            orphans = [item for item in objects.values() if int(item.key[-8:], 16) not in failed]
            self._require(not orphans, "P3", "unknown to the store:", *orphans)

    async def check_all(self):
        events = self._events()
        self._check_jobs(events)
        self._check_gates(events)
        await self._check_events(events)
        cluster = self._cluster
        bugs = [entry for entry in cluster.logs if entry["log_level"] == "error"]
        self._require(not bugs, "a bug was logged", *bugs[:1])
        rows = [cluster.sql(f"SELECT * FROM {table}").fetchall() for table in ("stacks", "resources", "jobs")]
        seen = (cluster.logs, cluster.broker.replies, self._asked, events, rows)
        self._require(MARKER not in str(seen), "P9", "the secret shows")

    def _check_size(self, fleet, task):
        members = [item for item in self._world.of(task.stack_id) if item.path.startswith("web/")]
        if task.verb == "create":
            paths = {item.path for item in members if not item.stale} | {task.path}
            return self._require(
                len(paths) <= fleet.size + fleet.surge, "P4", "above the ceiling:", sorted(paths)
            )
        if any(item.key == task.key and item.properties["value"] == TAMPERED for item in members):
            return None  # Mending it takes out nothing that served.
        serving = [item for item in members if not item.properties["fail"] or item.stale]
        serving = [item for item in serving if item.key not in self._world.busy]
        left = {item.path for item in serving if item.key != task.key}
        floor = min(fleet.floor, len({item.path for item in serving}))
        return self._require(len(left) >= floor, "P4", task.verb, task.path, "leaves only", sorted(left))

    def _check_drained(self, task):
        if task.verb == "delete":  # Of an old copy, which may be a batch's or an earlier operation's.
            return
        opened = self._events("gate.opened")[task.stack_id]
        ours = {data["gate"] for _, _, data in opened if data["operation"] == task.operation}
        drains = [asked for asked in self._approved if asked["gate"] in ours and asked["name"] == "drain"]
        drained = {f"web/{member['name']}" for asked in drains for member in asked["members"]}
        member = task.path.partition("/")[2].replace("-", "/") if "server" in task.properties else task.path
        self._require(member in drained, "P5", task.verb, task.path, "without its drain gate's approval")

    def _check_jobs(self, events):
        accepted, heard = defaultdict(int), defaultdict(set)
        for reply in self._cluster.broker.replies:
            heard[reply.id] |= {(reply.status, reply.reason)} if reply.final else set()
        for job in self._jobs:
            reply = self._cluster.reply(job.id)
            self._require(reply.final, "P1", job.id, "has no outcome")
            malformed = job.action == "verdict" and reply.code == "invalid"
            self._require(not malformed, "the story's verdicts do not count:", reply.reason)
            if reply.stack_id:
                told = heard[job.id]
                self._require(told == {(reply.status, reply.reason)}, "P1", job.id, reply.status, "but", told)
            if job.action == "apply" and reply.status != "refused":
                accepted[reply.stack_id] += 1
        for stack_id, header in self._cluster.headers().items():
            self._require(header.revisions == accepted[stack_id], "P1", "the revisions do not match the jobs")
            turns = [(kind, data) for _, kind, data in events[stack_id] if kind.startswith("operation.")]
            began = [data["operation"] for kind, data in turns if kind == "operation.started"]
            ended = [data["operation"] for kind, data in turns if kind != "operation.started"]
            self._require(began == ended == [*range(1, len(began) + 1)], "P6", "began", began, "ended", ended)
            mute = [data for kind, data in turns if kind == "operation.failed" and not data["reason"]]
            self._require(not mute, "P6", "it failed with no reason")

    def _check_gates(self, events):
        approved = {asked["gate"] for asked in self._approved}
        for happened in events.values():
            gates = [data for _, kind, data in happened if kind == "gate.opened"]
            for _, kind, batch in happened:
                if kind == "batch.closed" and batch["outcome"] == "completed":
                    ours = [
                        g
                        for g in gates
                        if (g["operation"], g["batch"]) == (batch["operation"], batch["batch"])
                    ]
                    smoked = batch["rollback"] or any(gate["name"] == "smoke" for gate in ours)
                    self._require(
                        smoked and {g["gate"] for g in ours} <= approved, "P5", "unapproved:", batch
                    )
        self._require(self._asked.keys() <= self._closed, "P5", "a hook never got its batch.closed")

    async def _check_events(self, events):
        published, fed, position = defaultdict(dict), defaultdict(list), 0
        for event in self._cluster.broker.events:
            first = published[event.stackid].setdefault(int(event.sequence), event)
            self._require(first == event, "P7", "two events have the number", event.sequence)
        while page := await self._cluster.store.queries.feed(PROJECT, position, 40):
            for number, stack, event in page:
                self._require(number == (position := position + 1), "P7", "the feed has a gap at", position)
                fed[stack.id].append(event.sequence)
        for stack_id, happened in events.items():
            numbers = [*range(1, len(happened) + 1)]
            self._require([number for number, _, _ in happened] == numbers, "P7", "the store has a gap")
            self._require(list(published[stack_id]) == numbers, "P7", "the broker's listeners missed events")
            self._require(fed[stack_id] == numbers, "P7", "the feed's readers missed events")

    def _events(self, kind="%"):
        query = "SELECT stack_id, sequence, kind, data FROM events WHERE kind LIKE ? ORDER BY 1, 2"
        found = defaultdict(list)
        for stack_id, number, its_kind, data in self._cluster.sql(query, [kind]):
            found[stack_id].append((number, its_kind, json.loads(data)))
        return found
