"""What the tests of rollouts share."""

from tests.support.templates import group, hot, rollout, thing

BEFORE = {"drain": {"when": "before_batch"}}
AFTER = {"smoke": {"when": "after_batch", "timeout": 60}}
BOTH = BEFORE | AFTER


def fleet(release, count=5, **policy):
    return hot({"web": group(count, thing(value=release))}, policies=rollout("web", **policy))


def scaled(release, size=3, **properties):
    """An autoscaling group `web`, with the scaling policies `grow` and `shrink`."""

    def policy(change):
        settings = {"adjustment_type": "change_in_capacity", "scaling_adjustment": change}
        settings["auto_scaling_group_id"] = {"get_resource": "web"}
        return {"type": "OS::Heat::ScalingPolicy", "properties": settings}

    sizes = {"min_size": 0, "max_size": 9, "desired_capacity": size}
    web = {"type": "OS::Heat::AutoScalingGroup", "properties": {"resource": thing(value=release), **sizes}}
    web["properties"] |= properties
    return {"web": web, "grow": policy(1), "shrink": policy(-1)}


def releases(bench):
    return [value for _, value in sorted(bench.objects().items())]


def batches(bench, *, latest=False):
    """The members of each batch; if `latest`, only those of the last operation."""
    started = [event.data for event in bench.events if event.kind == "batch.started"]
    return [
        list(data["members"])
        for data in started
        if not latest or data["operation"] == bench.stack.operation.id
    ]


def approve(bench, times):
    for _ in range(times):
        bench.answer("approve")


def tasks(bench):
    """Run the tasks one by one, and give each just before it acts."""
    while bench.queued:
        task = bench.queued[0]
        if bench.claim():
            yield task
            bench.finish(task.path)


def fail_at(bench, path):
    """Run until a task for the path comes, fail that one, and run on."""
    while bench.queued[0].path != path:
        bench.claim()
        bench.finish()
    bench.claim()
    bench.finish(path, fail=True)
    bench.settle()
