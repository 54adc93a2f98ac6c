"""What a plan tells of the data on Nova's servers, and what needs consent."""

import pytest

from stackroll.errors import Refused
from stackroll_workers.openstack.nova.server import Server
from tests.support import bench as benches
from tests.support.templates import hot


class Offline(Server):
    """The bench plays its worker."""

    name = "Test::Nova"
    needs_cloud = False


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    monkeypatch.setitem(benches.CATALOG, Offline.name, Offline)


def server(**properties):
    return hot({"s": {"type": Offline.name, "properties": {"flavor": "f", "image": "one"} | properties}})


@pytest.mark.parametrize(
    "change", [{"image": "two"}, {"user_data": "x", "user_data_update_policy": "REBUILD"}]
)
def test_a_rebuild_is_shown_and_needs_consent(bench, change):
    bench.apply(server())
    (planned,) = bench.plan(server(**change)).changes
    assert (planned.action, planned.reason) == ("update", "its disk is wiped")
    reply = bench.apply(server(**change), allow_destroy=False)
    assert (reply.code, reply.reason.endswith("rebuild s"), bench.log) == ("needs_consent", True, [])
    assert bench.apply(server(flavor="g"), allow_destroy=False).status == "completed"


def test_so_does_going_back_after_a_rebuild_that_failed(bench):
    bench.apply(server())
    bench.start(server(image="two"))
    bench.claim()
    bench.finish(fail=True)
    assert bench.apply(server(), allow_destroy=False).code == "needs_consent"


@pytest.mark.parametrize(("drifted", "unasked"), [("image", "failed"), ("name", "completed")])
def test_so_does_a_repair_that_rebuilds(bench, drifted, unasked):
    bench.apply(server())
    (made,) = bench.world.values()
    made.properties = made.properties | {drifted: "other"}
    assert bench.do("check", repair=True).status == unasked
    assert ("update s" in bench.log) is (unasked == "completed")
    assert bench.do("check", repair=True, allow_destroy=True).status == "completed"
    assert bench.objects(drifted) != {"s": "other"}


def on_volume(volume, deleted_with_it=True, **properties):
    disk = {"volume_id": volume, "delete_on_termination": deleted_with_it}
    return server(image=None, block_device_mapping_v2=[disk], networks=[{"port": "p"}], **properties)


@pytest.mark.parametrize("change", [{"user_data": "x"}, {"deleted_with_it": False}])
def test_a_server_is_not_replaced_at_the_cost_of_the_volume_that_the_next_needs(bench, change):
    bench.apply(on_volume("v"))
    with pytest.raises(Refused, match="needs a volume that is deleted with the old"):
        bench.plan(on_volume("v", **change))
    assert (bench.apply(on_volume("v", **change)).status, bench.log) == ("failed", [])
    assert (bench.apply(on_volume("v")).status, bench.log) == ("completed", [])


def test_a_plan_says_when_the_old_server_goes_first(bench):
    bench.apply(on_volume("v"))
    (planned,) = bench.plan(on_volume("w")).changes
    assert (planned.action, planned.reason) == ("replace", "it is deleted before the new one is made")
