import pytest

from stackroll_schemas.jobs import SuspendJob
from tests.cloud.stacks import down, drift, failure, fields, is_repaired, named, ref, resource, server, up
from tests.support.engines import apply, run
from tests.support.templates import attr, hot, outputs
from tests.support.waiting import wait_until


def volume(**properties):
    return resource("Cinder::Volume", **{"size": 1} | properties)


def attachment(to="s", **properties):
    return resource("Cinder::VolumeAttachment", instance_uuid=ref(to), volume_id=ref("v"), **properties)


def attached_to(project):
    return [entry["server_id"] for entry in project.one("volumes")["attachments"]]


async def test_a_volume(session, project):
    values = outputs(size=attr("v", "size"), metadata=attr("v", "metadata_values"))
    given = await up(session, hot({"v": volume(description="one", metadata={"a": 1})}, outputs=values))
    first = project.one("volumes")
    assert (first["status"], first["description"], first["metadata"]["a"]) == ("available", "one", "1")
    assert given == {"size": "1", "metadata": {"a": "1"}}

    changed = {"size": 2, "name": "data", "metadata": {"b": "2"}, "read_only": True}
    await up(session, hot({"v": volume(**changed)}))
    second = project.one("volumes")
    assert (second["id"], second["size"], second["name"], second["description"]) == (
        first["id"],
        2,
        "data",
        "",
    )
    assert second["metadata"] == {"b": "2", "readonly": "True", "stackroll": first["metadata"]["stackroll"]}

    assert "cannot shrink" in await failure(session, hot({"v": volume(**changed | {"size": 1})}))
    await up(session, hot({"v": volume(**changed)}))
    assert project.one("volumes")["id"] == first["id"]

    assert not await drift(session)
    project.api("PUT", "block_storage", f"/volumes/{first['id']}", volume={"name": "other"})
    assert await is_repaired(session, "v")
    assert fields(project.one("volumes"), "id", "name") == [first["id"], "data"]

    await up(session, hot({"v": volume(imageRef="dummy"), "copy": volume(size=None, source_volid=ref("v"))}))
    assert [(found["id"] == first["id"], found["bootable"]) for found in project.list("volumes")] == [
        (False, "true")
    ] * 2
    await down(session)


async def test_a_volume_follows_its_attachment_from_server_to_server(session, project):
    await up(session, hot({"s": server(), "v": volume(), "a": attachment()}))
    first, kept = project.one("servers")["id"], project.one("volumes")["id"]
    assert attached_to(project) == [first]

    template = hot(
        {"s": server(user_data="new"), "v": volume(size=2), "a": attachment(mountpoint="/dev/vdc")}
    )
    await up(session, template)
    second = project.one("servers")["id"]
    assert (second != first, attached_to(project)) == (True, [second])
    assert (project.one("volumes")["id"], project.one("volumes")["size"]) == (kept, 2)

    assert not await drift(session)
    project.api("DELETE", "compute", f"/servers/{second}/os-volume_attachments/{kept}")
    wait_until(lambda: not project.one("servers")["os-extended-volumes:volumes_attached"], "the detach")
    assert "no longer attached" in await drift(session)
    await up(session, template)
    assert attached_to(project) == [second]
    await run(session, SuspendJob(stack="app", action="suspend"))
    await down(session)


@pytest.mark.parametrize(
    "disks",
    [
        {"block_device_mapping": [{"device_name": "vda", "volume_id": ref("v")}]},
        {"block_device_mapping_v2": [{"volume_id": ref("v")}]},
    ],
    ids=["v1", "v2"],
)
async def test_a_replacement_boots_from_the_same_volume(session, project, disks):
    seen = set()
    for data in ("one", "two"):
        await up(session, hot({"v": volume(image="dummy"), "s": server(image=None, user_data=data, **disks)}))
        assert attached_to(project) == [project.one("servers")["id"]]
        seen.add((project.one("volumes")["id"], project.one("servers")["id"]))
    assert [len(set(ids)) for ids in zip(*seen, strict=True)] == [1, 2]
    await down(session)


async def test_a_server_makes_its_own_root_volume(session, project):
    disk = {"image_id": "dummy", "volume_size": 1, "delete_on_termination": True}
    await up(session, hot({"s": server(image=None, block_device_mapping_v2=[disk])}))
    assert attached_to(project) == [project.one("servers")["id"]]
    assert not await drift(session)
    await down(session)
    wait_until(lambda: not project.list("volumes"), "Nova's delete of the volume")


async def test_a_quota_is_named_and_not_waited_for(session, project):
    project.admin("PUT", "block_storage", f"/os-quota-sets/{project.id}", quota_set={"gigabytes": 1})
    assert "quota is used up" in await failure(session, hot({"v": volume(size=2)}))
    await down(session)


async def test_the_snapshot_policy_is_refused(session):
    reply = await apply(session, hot({"v": volume() | {"deletion_policy": "Snapshot"}}))
    assert (reply.status, "Snapshot" in reply.diagnostics[0].message) == ("refused", True)


@pytest.mark.parametrize("role", ["admin"])
async def test_a_volume_type_and_a_retype(session, project):
    def types():
        listed = project.admin("GET", "block_storage", "/types?is_public=None")["volume_types"]
        return {found["name"]: found for found in listed if found["name"].startswith(project.name)}

    def kind(suffix, **properties):
        return resource("Cinder::VolumeType", name=project.name + suffix, **properties)

    await up(
        session, hot({"t": kind("a", metadata={"x:y": "1", "x:z": "2"}), "v": volume(volume_type=ref("t"))})
    )
    first, kept = types()[f"{project.name}a"], project.one("volumes")["id"]
    assert (first["extra_specs"], first["is_public"]) == ({"x:y": "1", "x:z": "2"}, True)

    retyped = {"other": kind("c"), "v": volume(volume_type=ref("other"))}
    await up(session, hot({"t": kind("a", metadata={"x:y": "1", "x:z": "2"}), **retyped}))
    changed = kind("b", metadata={"x:z": "3"}, description="slow", is_public=False, projects=[project.name])
    await up(session, hot({"t": changed, **retyped}))
    second = types()[f"{project.name}b"]
    access = project.admin("GET", "block_storage", f"/types/{first['id']}/os-volume-type-access")
    assert (second["id"], second["extra_specs"], second["is_public"]) == (first["id"], {"x:z": "3"}, False)
    assert [entry["project_id"] for entry in access["volume_type_access"]] == [project.id]
    assert (project.one("volumes")["id"], project.one("volumes")["volume_type"]) == (kept, f"{project.name}c")

    assert not await drift(session)
    project.admin("DELETE", "block_storage", f"/types/{first['id']}")
    assert "no longer exists" in await drift(session)
    await up(session, hot({"t": changed}))
    assert [found["id"] != first["id"] for found in types().values()] == [True]
    await down(session)
    assert types() == {}


async def test_a_volume_is_filled_from_a_snapshot(session, project):
    await up(session, hot({"v": volume(size=2)}))
    snapshot = project.api.sdk.create_volume_snapshot(project.one("volumes")["id"], name="monday")
    await up(
        session, hot({"v": volume(size=2), "copy": volume(name="copy", size=None, snapshot_id="monday")})
    )
    assert fields(named(project, "volumes", "copy"), "snapshot_id", "size") == [snapshot.id, 2]
    assert "have snapshots" in await failure(session, hot())
    await up(session, hot({"v": volume(size=2)}))  # The refusal is no reason to replace it.
    assert project.one("volumes")["id"] == snapshot.volume_id
    project.api.sdk.delete_volume_snapshot(snapshot.id, wait=True)
    await down(session)


async def test_a_volume_is_rescued_from_a_server_that_has_died(session, project):
    await up(session, hot({"s": server(), "v": volume(), "a": attachment()}))
    first, kept = project.one("servers")["id"], project.one("volumes")["id"]
    project.api("POST", "compute", f"/servers/{first}/action", **{"os-stop": None})
    wait_until(lambda: project.one("servers")["status"] == "SHUTOFF", "the server to stop", pause=0.2)
    project.admin("POST", "compute", f"/servers/{first}/action", **{"os-resetState": {"state": "error"}})
    assert await is_repaired(session, "s")
    second = project.one("servers")["id"]
    assert (second != first, project.one("volumes")["id"], attached_to(project)) == (True, kept, [second])
    await down(session)
