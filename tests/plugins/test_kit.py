"""The kit catches each way of not being repeatable, and passes the types that are."""

import asyncio
import itertools
import shutil

import psutil
import pytest

from stackroll_workers.local import Command, File, Process
from stackroll_workers.resource_type import Done, Managed, PermanentError, PropertyModel
from stackroll_workers.software import OnTheWorker, OverSSH
from stackroll_workers.testing import NotRepeatable, check_repeatable
from tests.support.sshd import ssh_servers

DISKS, IDS = {}, itertools.count()


async def call_to_make(size, tag):
    """As with any remote call, the answer comes after the effect."""
    DISKS[name := f"disk-{next(IDS)}"] = {"size": size, "tag": tag}
    await asyncio.sleep(0)
    return name


def tagged(ctx):
    return next((name for name, disk in DISKS.items() if disk["tag"] == ctx.key), None)


class DiskProperties(PropertyModel):
    size: int


class Disk(Managed[DiskProperties]):
    name = "Test::Disk"
    Properties = DiskProperties

    async def create(self, ctx, want):
        return Done(tagged(ctx) or await call_to_make(want.size, ctx.key))

    async def update(self, ctx, have, want):
        DISKS[ctx.physical_id]["size"] = want.size
        return Done(ctx.physical_id)

    async def delete(self, ctx, have):
        DISKS.pop(tagged(ctx), None)


class NeverLooks(Disk):
    async def create(self, ctx, want):
        return Done(await call_to_make(want.size, ctx.key))


class TagsAfterwards(Disk):
    async def create(self, ctx, want):
        name = tagged(ctx) or await call_to_make(want.size, None)
        DISKS[name]["tag"] = ctx.key
        return Done(name)


class RemembersInMemory(Disk):
    def __init__(self):
        self.made = {}

    async def create(self, ctx, want):
        self.made[ctx.key] = self.made.get(ctx.key) or await call_to_make(want.size, ctx.key)
        return Done(self.made[ctx.key])


class MakesUpItsId(Disk):
    async def create(self, ctx, want):
        await super().create(ctx, want)
        return Done(f"made-up-{next(IDS)}")

    async def update(self, ctx, have, want):
        DISKS[tagged(ctx)]["size"] = want.size
        return Done(ctx.physical_id)


class GrowsByTheDifference(Disk):
    async def update(self, ctx, have, want):
        DISKS[ctx.physical_id]["size"] += want.size - have.size
        return Done(ctx.physical_id)


class MindsWhatIsGone(Disk):
    async def delete(self, ctx, have):
        if not DISKS.pop(tagged(ctx), None):
            raise PermanentError("no such disk")


class DeletesOnlyById(Disk):
    async def delete(self, ctx, have):
        DISKS.pop(ctx.physical_id, None)


class NeverDeletes(Disk):
    async def delete(self, ctx, have):
        pass


class MendsInItsCheck(Disk):
    async def check(self, ctx, have):
        DISKS[ctx.physical_id]["size"] = 0


async def check_disk(kind, observe=lambda: [disk["size"] for disk in DISKS.values()]):
    DISKS.clear()
    await check_repeatable(kind, {"size": 1}, changed={"size": 2}, observe=observe)


async def test_a_sound_type_passes_and_leaves_nothing():
    await check_disk(Disk)
    assert DISKS == {}


@pytest.mark.parametrize(
    ("kind", "fault"),
    [
        (NeverLooks, "create, run again after its result was lost, left [1, 1], not [1]"),
        (RemembersInMemory, "create, run again after its result was lost, left [1, 1], not [1]"),
        (TagsAfterwards, "create, run again after it was cut short at its wait 1, left [1, 1], not [1]"),
        (MakesUpItsId, "create, run again after its result was lost, gave the id 'made-up-"),
        (GrowsByTheDifference, "update, run again after its result was lost, left [3], not [2]"),
        (MindsWhatIsGone, "delete, run again after its result was lost, failed: no such disk"),
        (DeletesOnlyById, "delete, after a create that never reported its id, left [1], not []"),
        (NeverDeletes, "delete, undisturbed, left [2], not []"),
        (MendsInItsCheck, "check, undisturbed, left [0], not [2]"),
    ],
)
async def test_a_type_that_is_not_repeatable_is_caught(kind, fault):
    with pytest.raises(NotRepeatable) as caught:
        await check_disk(kind)
    assert str(caught.value).startswith(f"Test::Disk: {fault}")


async def test_an_observer_that_sees_nothing_is_refused():
    with pytest.raises(ValueError, match="sees no effect of create"):
        await check_disk(NeverLooks, observe=list)


async def test_local_file(tmp_path):
    await check_repeatable(
        File,
        {"path": str(tmp_path / "motd"), "content": "old"},
        changed={"content": "new"},
        observe=lambda: {path.name: path.read_text() for path in tmp_path.iterdir()},
    )


async def test_local_process(tmp_path):
    def programs():
        """With any shell that is about to become one, and without their supervisors."""
        lines = (each.info["cmdline"] or [] for each in psutil.process_iter(["cmdline"]))
        return sum(line[-2:] == command and "stackroll" not in line for line in lines)

    command = [str(tmp_path / "sleep"), "600"]
    (tmp_path / "sleep").symlink_to(shutil.which("sleep"))
    await check_repeatable(Process, {"command": command}, observe=programs, max_cuts=3)


def scripts(folder):
    """None of them could run twice unseen."""
    it = folder / "it"
    return (
        f"echo made >> {it}",
        {"update": f"echo $word >> {it}", "delete": f"rm {it}"},
        lambda: it.exists() and it.read_text(),
    )


async def test_local_command(tmp_path):
    create, others, observe = scripts(tmp_path)
    changed = {"env": {"word": "changed"}}
    await check_repeatable(
        Command, {"create": create, **others}, changed=changed, observe=observe, max_cuts=4
    )


async def check_component(kind, connect, folder, **options):
    create, others, observe = scripts(folder)
    properties = {"config": create, **others, "server": "s", "connect": connect}
    await check_repeatable(
        kind, properties, changed={"inputs": {"word": "changed"}}, observe=observe, **options
    )


async def test_a_local_component(tmp_path):
    await check_component(OnTheWorker, "local", tmp_path, max_cuts=4)


@pytest.mark.slow
async def test_a_component_over_ssh(tmp_path, monkeypatch):
    with ssh_servers(1) as fleet:
        for name, value in fleet.env.items():
            monkeypatch.setenv(name, value)
        await check_component(OverSSH, fleet[0].url, tmp_path, max_cuts=10)
