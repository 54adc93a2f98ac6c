"""What Nova's and Cinder's types say and do without a cloud."""

import base64
import email
import json
import subprocess
import sys
from types import SimpleNamespace
from urllib.parse import unquote

import pytest

from stackroll.template.properties import normalise
from stackroll_schemas.values import UNKNOWN, Secret, secret_texts
from stackroll_workers.catalog import load_catalog
from stackroll_workers.guests.boot import collector_settings
from stackroll_workers.openstack import MODULES
from stackroll_workers.openstack.nova.interfaces import Interface, pair_up
from stackroll_workers.openstack.nova.server import Server
from stackroll_workers.openstack.nova.user_data import user_data_for
from stackroll_workers.resource_type import Change, Managed, PermanentError
from tests.support.language import problems

SERVER = {"flavor": "f", "image": "i"}


def test_a_stack_without_openstack_imports_none_of_its_types(stackroll):
    template = stackroll.write(
        "t.yaml", "heat_template_version: wallaby\nresources: {r: {type: OS::Heat::TestResource}}"
    )
    imported = stackroll("up", "s", "-t", template, env={"PYTHONVERBOSE": "1"}).stderr
    assert "import 'stackroll_workers.heat.simulated'" in imported
    assert [
        name
        for name in ("stackroll_workers.openstack.base", "httpx", "keystoneauth1")
        if f"import '{name}'" in imported
    ] == []


@pytest.mark.parametrize("name", MODULES)
def test_a_type_is_what_the_catalog_takes_it_for_unseen(name):
    kind = load_catalog()[name]
    assert (kind.name, issubclass(kind, Managed), kind.local, kind.needs_cloud) == (name, True, False, True)


@pytest.mark.parametrize(
    ("kind", "properties", "message"),
    [
        ("Nova::Server", {"flavor": "f"}, "needs an image, or a block device"),
        (
            "Nova::Server",
            SERVER | {"block_device_mapping_v2": [{"volume_id": "v"}]},
            "more than one thing to boot",
        ),
        ("Nova::Server", SERVER | {"block_device_mapping_v2": [{"boot_index": 1}]}, "just one of volume_id"),
        (
            "Nova::Server",
            SERVER | {"reservation_id": {"get_resource": "other"}},
            "'reservation_id' of 'r' is not supported",
        ),
        ("Nova::Server", SERVER | {"networks": [{"netwrok": "n"}]}, "no property 'networks.0.netwrok'"),
        ("Nova::Server", SERVER | {"networks": [{"network": "n", "uuid": "n"}]}, "its old name 'uuid'"),
        (
            "Nova::Server",
            SERVER | {"networks": [{"port": "p", "fixed_ip": "10.0.0.1"}]},
            "a port and also fixed_ip",
        ),
        (
            "Nova::Server",
            SERVER | {"networks": [{"port": "p"}], "security_groups": ["g"]},
            "give the groups to the port",
        ),
        ("Nova::Server", SERVER | {"admin_user": "u", "user_data_format": "RAW"}, "no effect on RAW"),
        ("Nova::Server", SERVER | {"tags": ["a,b"]}, "'tags.0'"),
        (
            "Nova::Server",
            SERVER | {"block_device_mapping": [{"device_name": "vda", "volume_id": "v"}]},
            "vda is the root disk",
        ),
        (
            "Nova::Server",
            {
                "flavor": "f",
                "personality": {"/a": "b"},
                "block_device_mapping_v2": [{"image": "i", "volume_type": "t"}],
            },
            "both personality and",
        ),
        ("Nova::KeyPair", {"name": "a/b"}, "'name'"),
        ("Cinder::Volume", {"image": "i"}, "needs a size"),
        ("Cinder::Volume", {"size": 1, "image": "i", "imageRef": "j"}, "its old name 'imageRef'"),
        ("Cinder::Volume", {"size": 1, "image": "i", "source_volid": "v"}, "one source"),
        ("Cinder::Volume", {"size": 1, "multiattach": True}, "multiattach is not supported"),
    ],
)
def test_what_cannot_work_is_refused_with_its_line(kind, properties, message):
    body = f"""
        resources:
          other: {{type: OS::Heat::None}}
          r: {{type: OS::{kind}, properties: {json.dumps(properties)}}}
    """
    (problem,) = problems(body)
    assert (message in problem.message, problem.line) == (True, 4), problem


@pytest.mark.parametrize(("form", "found"), [("RAW", ["nothing can be run on 's'"]), ("SOFTWARE_CONFIG", [])])
def test_a_deployment_needs_a_server_with_an_agent(form, found):
    body = f"""
        resources:
          d: {{type: OS::Heat::SoftwareDeployment, properties: {{server: {{get_resource: s}}}}}}
          s: {{type: OS::Nova::Server, properties: {{flavor: f, image: i, user_data_format: {form}}}}}
    """
    assert [problem.message for problem in problems(body)] == found


def test_of_the_agents_settings_only_the_url_is_masked_elsewhere():
    settings = Server.hidden("os_collect_config", collector_settings("http://127.0.0.1/poll"))
    assert secret_texts(settings) == {"http://127.0.0.1/poll"}


def test_a_secret_under_an_old_name_stays_the_only_secret():
    model = load_catalog()["OS::Cinder::Volume"].Properties
    normal = normalise(model, {"size": 1, "imageRef": Secret("i")}, None, "v")
    assert (normal["image"], normal["size"]) == (Secret("i"), 1)


@pytest.mark.parametrize(
    ("changed", "settings", "needed"),
    [
        ("flavor", {}, Change.UPDATE),
        ("flavor", {"flavor_update_policy": "REPLACE"}, Change.REPLACE),
        ("image", {}, Change.UPDATE),
        ("image", {"image_update_policy": "REPLACE"}, Change.REPLACE),
        ("user_data", {}, Change.REPLACE),
        ("user_data", {"user_data_update_policy": "IGNORE"}, Change.RECORD),
        ("user_data name", {"user_data_update_policy": "IGNORE"}, Change.UPDATE),
        ("user_data", {"user_data_update_policy": "REBUILD"}, Change.UPDATE),
        ("software_config_transport image_update_policy", {}, Change.RECORD),
        ("key_name", {}, Change.REPLACE),
        ("diskConfig", {}, Change.REPLACE),
    ],
)
def test_what_a_change_of_a_server_takes(changed, settings, needed):
    properties = Server.Properties(**SERVER, **settings).model_dump()
    assert Server.change(properties, set(changed.split())) is needed


@pytest.mark.parametrize(
    ("properties", "holds"),
    [
        ({"networks": [{"network": "n"}, UNKNOWN], "block_device_mapping_v2": UNKNOWN}, False),
        (Server.Properties(**SERVER, networks=[{"network": "n", "port": ""}]).model_dump(), False),
        ({"networks": [{"port": "p"}]}, True),
        ({"networks": [{"network": "n", "fixed_ip": "10.0.0.1"}]}, True),
        ({"block_device_mapping": [{"volume_id": "v"}]}, True),
        ({"block_device_mapping_v2": [{"volume_id": "v", "delete_on_termination": True}]}, False),
    ],
)
def test_a_server_goes_before_its_replacement_only_to_hand_something_over(properties, holds):
    assert bool(Server.holdings(properties)) is holds


def test_a_loose_interface_does_not_take_the_port_of_a_particular_one():
    ports = [
        {
            "id": name,
            "network_id": "n",
            "mac_address": "m",
            "fixed_ips": [{"subnet_id": "s", "ip_address": address}],
        }
        for name, address in (("given", "10.0.0.1"), ("fixed", "10.0.0.2"), ("any", "10.0.0.3"))
    ]
    interfaces = [
        {"network": "n"},
        {"network": "n", "fixed_ip": "10.0.0.2"},
        {"port": "given"},
        {"network": "n"},
    ]
    paired = pair_up([Interface(**settings) for settings in interfaces], ports)
    assert [port and port["id"] for port in paired] == ["any", "fixed", "given", None]


def user_data(**properties):
    ctx = SimpleNamespace(task=SimpleNamespace(poll_url="http://127.0.0.1/poll", metadata=None))
    return base64.b64decode(user_data_for(ctx, Server.Properties(**SERVER, **properties))).decode()


@pytest.mark.parametrize(("ending", "finished"), [("", True), ("exit 3", False)])
def test_the_default_format_runs_the_script_as_cloud_init_would(tmp_path, ending, finished):
    message = email.message_from_string(user_data(user_data=f"#!/bin/sh\necho ran é\n{ending}"))
    handler, script, runner = (
        part.get_payload(decode=True)
        .decode()
        .replace("/var/lib/heat-cfntools", str(tmp_path))
        .replace("/var/log", str(tmp_path))
        for part in message.get_payload()
    )
    call = "\nhandle_part(None, 'text/x-cfninitdata', 'cfn-userdata', __import__('sys').stdin.buffer.read())"
    subprocess.run([sys.executable, "-c", handler + call], input=script.encode(), check=True)
    assert (subprocess.run(["sh", "-c", runner]).returncode == 0) is finished
    assert (tmp_path / "heat-provision.log").read_bytes() == "ran é\n".encode()
    assert (tmp_path / "provision-finished").exists() is finished


def test_an_ignition_config_gets_the_agents_settings_as_a_file():
    config = json.dumps({"ignition": {"version": "3.0.0"}})
    (file,) = json.loads(user_data(user_data=config, user_data_format="SOFTWARE_CONFIG"))["storage"]["files"]
    settings = json.loads(unquote(file["contents"]["source"].removeprefix("data:,")))
    assert settings["os-collect-config"]["request"]["metadata_url"] == "http://127.0.0.1/poll"


def test_user_data_that_is_too_long_is_not_sent():
    with pytest.raises(PermanentError, match="Nova takes 65535"):
        user_data(user_data="x" * 50_000, user_data_format="RAW")
