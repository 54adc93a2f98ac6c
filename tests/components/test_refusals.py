"""What is wrong with components and their hosting is said, with its line, before anything runs."""

from textwrap import dedent

import pytest

from stackroll.limits import Limits
from tests.support.language import output, problems

SERVERS = """\
resources:
  db: {type: Fleet::Server, properties: {flavor: small}}
  web:
    type: OS::Heat::ResourceGroup
    properties: {count: 3, resource_def: {type: Fleet::Server, properties: {flavor: small}}}
"""
"""With the version above it, six lines."""
APP = "components:\n  app: {config: x, outputs: [port]}\n"
HOSTED = APP + "hosting: {app: web}\n"


def app(settings):
    return f"components:\n  app:\n    config: x\n    {settings}\nhosting: {{app: web}}\n"


@pytest.mark.parametrize(
    ("body", "line", "words"),
    [
        (APP, 8, "the component 'app' is not hosted"),
        (APP + "hosting:\n  app: wbe", 10, "did you mean 'web'"),
        (APP + "hosting:\n  app: web/0", 10, "unknown server 'web/0'"),
        (APP + "hosting:\n  app: app", 10, "unknown server 'app'"),
        (APP + "hosting:\n  app: web\n  ap: db", 11, "unknown component 'ap'"),
        (APP + "hosting:\n  app: {servers: web, onse: true}", 10, "did you mean 'once'"),
        (APP + "hosting:\n  app: {once: true}", 10, "needs the setting 'servers'"),
        (APP + "hosting:\n  app: 5", 10, "must be a name, a list of names or a map"),
        (APP + "hosting:\n  app: {get_resource: db}", 10, "cannot come from a resource"),
        ("  v: {type: OS::Heat::None}\n" + APP + "hosting:\n  app: v", 11, "which has no server"),
        (
            "  v: {type: OS::Heat::None, condition: false}\n" + APP + "hosting:\n  app: v",
            11,
            "condition is false",
        ),
        (
            "  web-1: {type: Fleet::Server, properties: {flavor: s}}\n"
            + APP
            + "hosting:\n  app: [web, web-1]",
            11,
            "rename 'web-1'",
        ),
        ("components:\n  web: {config: x}", 8, "both a resource and a component"),
        ("components:\n  app: {tool: script}\nhosting: {app: web}", 8, "needs the key 'config'"),
        (app("tool: puppet"), 10, "there is no tool 'puppet'"),
        (app("options: {tags: a}"), 10, "has no option 'tags'"),
        (app("input: {}"), 10, "did you mean 'inputs'"),
        (app("inputs: [a]"), 10, "must be a map"),
        (app("inputs: {deploy_action: {get_attr: [db, address]}}"), 10, "the engine sets"),
        (app("inputs: {db-host: a}"), 10, "a name must be up to 128 letters, digits and _"),
        (app("delete: true"), 10, "it should be a valid string"),
        (app("ready: true"), 10, "it should be a script, or a map with the key 'script'"),
        (app("outputs: [stdout]"), 10, "has the attribute 'stdout' already"),
        (app("outputs: [refs]"), 10, "has the attribute 'refs' already"),
        (app("depends_on: bd"), 10, "unknown resource 'bd'"),
        (app("inputs: {a: {get_attr: [db, adress]}}"), 10, "did you mean 'address'"),
        (app("inputs: {a: {get_attr: [app, stdout]}}"), 8, "dependency cycle: app -> app"),
        (
            "  s: {type: Fleet::Server, properties: {flavor: s}, depends_on: app}\n"
            + APP
            + "hosting: {app: s}",
            7,
            "dependency cycle: s -> app -> s",
        ),
        (HOSTED + "outputs:\n  o: {value: {get_attr: [app, prot]}}", 11, "did you mean 'port'"),
        (HOSTED + "outputs:\n  o: {value: {get_attr: [app, resource.0.prot]}}", 11, "no output 'prot'"),
        (HOSTED + "outputs:\n  o: {value: {get_attr: [app, attributes, prot]}}", 11, "no output 'prot'"),
        *(
            (HOSTED + f"outputs:\n  o: {{value: {{get_attr: [app, {way}, adress]}}}}", 11, "mean 'address'")
            for way in ("server", "attributes, server", "resource.0.server", "resource.web-1, server")
        ),
        (
            "  v: {type: OS::Heat::Value, properties: {value: {get_attr: [app, server, adress]}}}\n"
            "  later: {type: Fleet::Server, properties: {flavor: s}}\n" + APP + "hosting: {app: later}",
            7,
            "no server of component 'app' has the attribute 'adress' did you mean 'address'",
        ),
        (HOSTED + "policies:\n  p: {type: rollout, targets: [app]}", 11, "name the servers that host it"),
        (HOSTED + "policies:\n  p: {type: rollout, targets: [web/0]}", 11, "target 'web'"),
        ("  c: {type: Stackroll::Component}", 7, "unknown resource type"),
    ],
)
def test_a_mistake_is_refused_with_its_line(body, line, words):
    [found] = problems(SERVERS + body)
    assert (found.line, words in f"{found.message} {found.hint}") == (line, True), found


@pytest.mark.parametrize("attribute", ["address", "os_collect_config", "show"])
def test_an_attribute_of_any_of_a_components_servers_may_be_read(attribute):
    body = "  old: {type: OS::Heat::DeployedServer}\n" + APP + "hosting: {app: [web, old]}\n"
    assert problems(SERVERS + body + output(f"{{get_attr: [app, resource.0.server, {attribute}]}}")) == []


def test_a_mistake_in_an_environment_is_shown_there():
    files = {"prod.yaml": "hosting:\n  app: [web, bd]\n"}
    [found] = problems(SERVERS + HOSTED, files=files, environment_files=["prod.yaml"])
    assert (found.file, found.line) == ("prod.yaml", 2)


def test_an_environment_can_take_the_hosting_away():
    [found] = problems(SERVERS + HOSTED, environment={"hosting": {"app": None}})
    assert "is not hosted" in found.message


@pytest.mark.parametrize(
    ("inside", "words"),
    [
        ("resources: {}", "which has no server"),
        (SERVERS, "a group of servers inside"),
        ("resources: {a: &s {type: Fleet::Server, properties: {flavor: s}}, b: *s}", "2 servers"),
    ],
)
def test_a_nested_template_that_hosts_must_have_one_server(inside, words):
    files = {"n.yaml": f"heat_template_version: 2027-01-01\n{inside}"}
    [found] = problems("resources:\n  n: {type: n.yaml}\n" + APP + "hosting: {app: n}", files=files)
    assert (found.line, words in found.message) == (6, True)


def test_the_sections_need_the_new_version():
    assert "needs heat_template_version 2027-01-01" in problems(SERVERS + HOSTED, "wallaby")[0].message


def test_instances_count_toward_the_limit_on_resources():
    assert problems(SERVERS + HOSTED, limits=Limits(max_resources=9)) == []
    assert "max_resources" in problems(SERVERS + HOSTED, limits=Limits(max_resources=8))[0].message


def test_a_secret_cannot_choose_the_servers():
    body = dedent("""\
        parameters: {p: {type: string, hidden: true}}
        hosting: {app: {get_param: p}}
    """)
    [found] = problems(SERVERS + APP + body, parameters={"p": "marker"})
    assert "cannot come from a secret" in found.message
    assert "marker" not in str(found)
