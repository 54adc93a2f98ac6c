"""A world that keeps its own record, and the audit that holds the record against the promises.

Scripts make and remove files in `objects/`, and they, the hooks and the test all append to one journal for
each stack. Nothing here asks the engine what it did.
"""

from collections import Counter
from contextlib import contextmanager, suppress

import psutil

from tests.support.templates import attr, group, hot, rollout

MEMBERS = ("0", "1", "2", "3")
FLOOR, LARGEST_BATCH = 2, 2
BAD_RELEASE = "bad"
"""The hook aborts it at the second batch."""

_SCRIPT = """
note() {{ echo "$1 {verb} $NAME $RELEASE $STACKROLL_ID" >> "journals/$STACK"; }}
note begin
{change} "objects/$STACK/$NAME $RELEASE $STACKROLL_ID"
while [ -e hold ]; do sleep 0.1; done
sleep {pause}
note end
echo "$RELEASE"
"""


class World:
    def __init__(self, folder, pause=0):
        self.folder, self._pause = folder, pause
        for part in ("journals", "objects", "files"):
            (folder / part).mkdir(parents=True)

    def template(self, stack, release, hook_url):
        """A base, a gated pool that needs it, a file that lists the pool's releases, and a process."""
        (self.folder / "objects" / stack).mkdir(exist_ok=True)

        def command(name, release):
            scripts = {
                verb: _SCRIPT.format(verb=verb, change=change, pause=self._pause)
                for verb, change in (("create", "touch"), ("delete", "rm"))
            }
            env = {"STACK": stack, "NAME": name, "RELEASE": release}
            return {"type": "Local::Command", "properties": {**scripts, "env": env, "cwd": str(self.folder)}}

        listing = {
            "path": f"{self.folder}/files/{stack}",
            "content": {"list_join": [" ", attr("web", "stdout")]},
        }
        daemon = {"command": f"echo spawn $$ >> journals/{stack}; exec sleep 86400", "cwd": str(self.folder)}
        gates = {
            "drain": {"when": "before_batch", "url": hook_url},
            "smoke": {"when": "after_batch", "queue": "smoke"},
        }
        resources = {
            "base": command("base", "v1"),
            "web": group(len(MEMBERS), command("%index%", release)) | {"depends_on": "base"},
            "listing": {"type": "Local::File", "properties": listing},
            "daemon": {"type": "Local::Process", "properties": daemon, "depends_on": "base"},
        }
        policy = rollout("web", steps=[1, LARGEST_BATCH], min_in_service=FLOOR, gates=gates)
        return hot(resources, policies=policy)

    @contextmanager
    def held(self):
        """Scripts do their work, and then do not end."""
        (self.folder / "hold").touch()
        try:
            yield
        finally:
            (self.folder / "hold").unlink()

    def note(self, stack, *words):
        with (self.folder / "journals" / stack).open("a") as journal:
            journal.write(" ".join(map(str, words)) + "\n")

    def journal(self, stack):
        path = self.folder / "journals" / stack
        return [line.split() for line in path.read_text().splitlines()] if path.exists() else []

    def scripts_running(self, stack):
        kinds = Counter(line[0] for line in self.journal(stack))
        return kinds["begin"] - kinds["end"]

    def judge(self, request):
        """A hook's verdict on a gate request, which is in the journal before the engine can hear of it."""
        names = [member["name"] for member in request["members"]]
        releases = {(member["attributes"].get("new") or {}).get("stdout") for member in request["members"]}
        verdict = "abort" if BAD_RELEASE in releases and request["batch"] == 2 else "approve"
        way = "back" if request["rollback"] else "forward"
        self.note(request["stack"], verdict, request["when"], way, request["revision"], *names)
        return verdict

    def audit(self, stack, release):
        """The stack has settled at `release`, or is deleted if that is None."""
        journal = self.journal(stack)
        try:
            self._audit_contents(stack, release, journal)
            audit_journal(journal)
        except AssertionError as error:
            record = "\n".join(" ".join(line) for line in journal)
            raise AssertionError(f"{stack}: {error}\n{record}") from None

    def _audit_contents(self, stack, release, journal):
        objects = sorted(path.name.split()[:2] for path in (self.folder / "objects" / stack).iterdir())
        wanted = [*([name, release] for name in MEMBERS), ["base", "v1"]] if release else []
        assert objects == wanted, f"the world holds {objects}"
        listing = self.folder / "files" / stack
        content = listing.read_text() if listing.exists() else None
        assert content == (release and " ".join([release] * len(MEMBERS))), f"the file holds {content!r}"
        spawned = [int(line[1]) for line in journal if line[0] == "spawn"]
        assert len(spawned) == 1, f"the process was started {len(spawned)} times"
        assert self._is_our_daemon(*spawned) == bool(release), "the process is an orphan, or is lost"
        assert not self.scripts_running(stack), "a script is still running"

    def _is_our_daemon(self, pid):
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(pid)
            return process.cmdline() == ["sleep", "86400"] and process.cwd() == str(self.folder)
        return False


def audit_journal(journal):
    for audit in (_audit_once_each, _audit_order, _audit_gates):
        audit(journal)


def _audit_once_each(journal):
    runs = Counter((line[1], line[4]) for line in journal if line[0] == "begin")
    assert max(runs.values()) == 1, f"a script ran twice: {runs.most_common(1)}"
    made = Counter()
    for kind, *words in journal:
        if kind == "submit":
            made.clear()
        elif kind == "begin" and words[0] == "create":
            made[name := tuple(words[1:3])] += 1
            assert made[name] == 1, f"one operation made {name} twice"


def _audit_order(journal):
    """The base outlasts the members, and a rollout keeps its floor and has one batch's spare copies."""
    existing, serving, rolling = {}, {}, False
    for kind, *words in journal:
        if kind == "submit":
            rolling = bool(existing) and words != ["delete"]
        elif kind in ("begin", "end"):
            verb, name, _, key = words
            if name != "base":
                assert "base" in serving.values(), f"member {name} was touched without its base"
            elif verb == "delete":
                assert set(existing.values()) == {"base"}, "the base was deleted while in use"
            match kind, verb:
                case "begin", "create":
                    existing[key] = name
                case "end", "create":
                    serving[key] = name
                case "begin", "delete":
                    del serving[key]
                case "end", "delete":
                    del existing[key]
            if rolling:
                assert len(set(serving.values()) - {"base"}) >= FLOOR, "the pool went below its floor"
                assert len(existing) - 1 <= len(MEMBERS) + LARGEST_BATCH, "copies have piled up"


def _audit_gates(journal):
    """In a rollout, a member changes only after its batch's first gate and the earlier batches' second."""
    target, operations = None, 0
    for kind, *words in journal:
        if kind == "submit":
            target, operations = words[0], operations + 1
            batches, unverified = {}, set()
        elif kind == "approve":
            when, way, _, *names = words
            if when == "before_batch":
                batches |= {(way, name): set(names) for name in names}
            else:
                unverified -= set(names)
        elif kind == "begin" and words[0] == "create" and operations > 1:
            _, name, release, _ = words
            way = "forward" if release == target else "back"
            assert (way, name) in batches, f"member {name} changed with no approval"
            if way == "forward":
                assert unverified <= batches[way, name], (
                    f"member {name} changed before {unverified} had passed"
                )
                unverified.add(name)
        elif words == ["completed"]:
            assert not unverified, f"the rollout completed before {unverified} had passed"
