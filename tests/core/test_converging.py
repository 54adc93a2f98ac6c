from stackroll.limits import Limits
from tests.support.bench import Bench
from tests.support.templates import attr, group, hot, outputs, thing


def chain(**first):
    return hot({"a": thing(**first), "b": thing(value=attr("a", "id")), "c": thing(depends_on="b")})


def test_independent_resources_start_together_and_dependent_ones_wait(bench):
    bench.start(hot({"a": thing(), "b": thing(), "c": thing(depends_on=["a", "b"])}))
    bench.claim_all()
    assert [task.path for task, _ in bench.running] == ["a", "b"]
    bench.finish("a")
    assert not bench.queued
    bench.finish("b")
    assert [task.path for task in bench.queued] == ["c"]


def test_an_unchanged_template_changes_nothing(bench):
    bench.apply(chain())
    before = len(bench.events)
    assert bench.apply(chain()).status == "completed"
    assert bench.log == []
    assert [event.kind for event in bench.events[before:]] == ["operation.started", "operation.completed"]


def test_an_update_in_place_touches_only_what_changed(bench):
    bench.apply(chain(value=1))
    bench.apply(chain(value=True))
    assert bench.log == ["update a"]


def test_a_replacement_is_made_and_used_before_the_old_one_goes(bench):
    bench.apply(chain(image=1))
    bench.apply(chain(image=2))
    assert bench.log == ["create a", "update b", "delete a"]
    assert bench.objects("image")["a"] == 2


def test_what_holds_something_exclusive_goes_before_its_replacement(bench):
    bench.apply(chain(image=1, holds="port"))
    bench.apply(chain(image=2, holds="port"))
    assert bench.log == ["delete a", "create a", "update b"]


def test_delete_goes_in_reverse_order_through_nested_templates(bench):
    inner = hot({"x": thing(), "y": thing(depends_on="x")})
    template = hot({"a": thing(), "n": {"type": "n.yaml", "depends_on": "a"}, "z": thing(depends_on="n")})
    bench.apply(template, files={"n.yaml": inner})
    assert bench.log == ["create a", "create n/x", "create n/y", "create z"]
    bench.do("delete")
    assert bench.log == ["delete z", "delete n/y", "delete n/x", "delete a"]
    assert bench.world == {}


def test_a_retained_resource_stays_in_the_world(bench):
    bench.apply(hot({"kept": thing() | {"deletion_policy": "Retain"}, "other": thing()}))
    bench.do("delete")
    assert list(bench.objects()) == ["kept"]


def test_a_failure_stops_its_dependents_and_a_retry_repeats_no_finished_work(bench):
    def template(fail):
        return hot({"a": thing(), "b": thing(depends_on="a", fail=fail), "c": thing(depends_on="b")})

    reply = bench.apply(template(True))
    assert (reply.status, reply.reason, bench.status) == ("failed", "b: it was told to fail", "CREATE_FAILED")
    bench.apply(template(False))
    assert bench.log == ["delete b", "create b", "create c"]


def test_a_failed_update_leaves_the_old_copy_for_a_rollback(bench):
    bench.apply(hot({"a": thing(image=1), "b": thing(value=attr("a", "id"))}))
    original = dict(bench.world)
    template = hot(
        {"a": thing(image=2), "b": thing(value=attr("a", "id")), "c": thing(fail=True, depends_on="b")}
    )
    reply = bench.apply(template, rollback_on_failure=True)
    assert (reply.status, bench.status) == ("failed", "ROLLBACK_COMPLETE")
    assert bench.world == original


def test_a_newer_request_lets_running_work_finish_and_starts_no_more_of_the_old(bench):
    old = bench.start(hot({"a": thing(value=1), "never": thing(depends_on="a")}))
    bench.claim_all()
    new = bench.start(hot({"a": thing(value=2)}))
    assert bench.replies[old].status == "superseded"
    assert not bench.queued
    bench.settle()
    assert bench.log == ["create a", "update a"]
    assert bench.replies[new].status == "completed"


def test_a_queued_task_of_a_superseded_request_is_never_granted(bench):
    bench.start(hot({"a": thing()}))
    bench.start(hot({"b": thing()}))
    bench.settle()
    assert bench.log == ["create b"]


def test_the_same_request_again_joins_the_running_operation(bench):
    first, second = bench.start(chain()), bench.start(chain())
    bench.settle()
    assert [bench.replies[job].status for job in (first, second)] == ["completed", "completed"]
    assert bench.stack.operation.id == 1


def test_destroying_needs_consent(bench):
    bench.apply(chain(image=1))
    reply = bench.apply(chain(image=2), allow_destroy=False)
    assert (reply.code, bench.log) == ("needs_consent", [])
    assert "replace a" in reply.reason
    assert bench.apply(chain(image=1, value=5), allow_destroy=False).status == "completed"


def test_a_stale_revision_is_refused(bench):
    bench.apply(chain())
    assert bench.apply(chain(value=1), if_revision=0).code == "conflict"


def test_shrinking_a_group_updates_its_readers_before_a_member_goes(bench):
    def template(count):
        members = group(count, thing(value="v%index%"))
        return hot(
            {"g": members, "lb": thing(value=attr("g", "value"))}, outputs=outputs(all=attr("g", "value"))
        )

    bench.apply(template(3))
    bench.apply(template(2))
    assert bench.log == ["update lb", "delete g/2"]
    assert bench.outputs == {"all": ["v0", "v1"]}


def test_the_timeout_ends_an_operation_that_no_worker_serves(bench):
    job = bench.start(chain(), timeout=60)
    bench.wait(59)
    assert bench.replies[job].status == "accepted"
    bench.wait(1)
    assert "no worker took the tasks of Test::Thing" in bench.replies[job].reason
    assert bench.machine.idle


def test_running_tasks_are_bounded():
    bench = Bench(Limits(max_running_tasks=3))
    bench.start(hot({"g": group(10, thing())}))
    assert len(bench.queued) == 3
    bench.settle()
    assert len(bench.world) == 10


def test_a_failure_stops_the_work_that_was_waiting_for_room():
    bench = Bench(Limits(max_running_tasks=2))
    job = bench.start(hot({f"r{number}": thing(fail=True) for number in range(20)}))
    bench.settle()
    assert (bench.log, bench.replies[job].reason) == (["create r0", "create r1"], "r0: it was told to fail")
