import re

import yaml

from stackroll.gathering import gather
from stackroll_schemas.values import same
from tests.support.bench import Bench
from tests.support.commands import ROOT
from tests.support.language import diagnose, source, value_of

MANUAL = (ROOT / "docs/templates.md").read_text(encoding="utf-8")


def test_configuration_is_built_from_groups_and_follows_their_size():
    cluster, bench = gather(ROOT / "examples/group_attributes/cluster.yaml"), Bench()
    bench.apply(cluster.template, files=cluster.files, parameters={"controllers": 2, "computes": 1})
    assert bench.outputs == {
        "broker_nodes": "rabbit@controller-0,rabbit@controller-1",
        "bootstrap_node": {"name": "controller-0", "address": "192.0.2.10"},
        "addresses": ["192.0.2.10", "192.0.2.11", "192.0.2.20"],
        "haproxy_backends": [
            {"ip": "192.0.2.10", "name": "controller-0"},
            {"ip": "192.0.2.11", "name": "controller-1"},
        ],
        "hosts": "192.0.2.10 controller-0 controller-0.cluster.example\n"
        "192.0.2.11 controller-1 controller-1.cluster.example\n"
        "192.0.2.20 compute-0 compute-0.cluster.example",
        "ring_devices": ["r1z1-192.0.2.1:6000/d1", "r1z1-192.0.2.20:6000/d1"],
    }
    bench.apply(cluster.template, files=cluster.files, parameters={"computes": 0})
    assert bench.outputs["addresses"] == ["192.0.2.10", "192.0.2.11", "192.0.2.12"]
    assert bench.outputs["ring_devices"] == ["r1z1-192.0.2.1:6000/d1"]


def test_the_manual_s_expressions_give_what_it_says():
    rows = re.findall(r"`(\{\w+: [^`]*)` \| `([^`]*)` \|$", MANUAL, re.MULTILINE)
    assert len(rows) > 20
    for expression, result in rows:
        assert same(value_of(expression), yaml.safe_load(result)), expression


def test_the_manual_s_template_is_valid_and_its_mistake_is_reported_as_shown():
    template, environment = re.findall(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)
    given = source("", environment=environment).model_copy(
        update={"template": template, "template_name": "web.yaml"}
    )
    assert diagnose(given) == []
    given.template = template.replace("get_param: port", "get_param: prot")
    [found] = diagnose(given)
    assert str(found) in MANUAL
