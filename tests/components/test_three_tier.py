"""examples/three_tier on real OpenSSH servers. The judges are the tiers' answers, files and processes."""

import json
import re
import shlex
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

import httpx
import pytest
import yaml

from tests.support.commands import ROOT
from tests.support.sshd import ssh_servers
from tests.support.waiting import is_listening, wait_until

EXAMPLE = ROOT / "examples/three_tier"
README = (EXAMPLE / "README.md").read_text(encoding="utf-8")
LOAD, UP_ONE, DOWN_ONE, UP_FIVE, UPGRADE, BREAK, DOWN_FIVE = (
    [*shlex.split(line), *(["-p", "listen=127.0.0.1"] if line.startswith("up") else [])]
    for line in re.findall(r"^stackroll (.*)", README, re.MULTILINE)
)
INSTANCES = [f"app/cluster-{index}" for index in range(5)]

pytestmark = [
    pytest.mark.slow,
    pytest.mark.timeout(600),
    pytest.mark.skipif(
        not Path(sys.executable).with_name("ansible-playbook").exists(), reason="needs ansible"
    ),
]


@pytest.fixture
def fleet(stackroll):
    shutil.copytree(EXAMPLE, stackroll.folder, dirs_exist_ok=True)
    with ssh_servers(5) as servers:
        inventory = yaml.safe_load((EXAMPLE / "inventory.yaml").read_text())
        for provider, server in zip(inventory["providers"].values(), servers, strict=True):
            provider["connect"] = server.url
        stackroll.write("inventory.yaml", json.dumps(inventory))
        stackroll.env |= servers.env
        stackroll(*LOAD)
        yield servers


def visit(url):
    return httpx.get(url, timeout=60, trust_env=False).raise_for_status().json()


def releases(url):
    return {answer["instance"]: answer["release"] for answer in map(visit, [url] * 5)}


def running(fleet, name="pid"):
    """By tier and server, as their own files tell."""
    found = ((n, path) for n, server in enumerate(fleet) for path in server.home.glob(f"three_tier/*/{name}"))
    return {(path.parent.name, n): int(path.read_text()) for n, path in found}


def take_down(stackroll, fleet, command):
    ports = running(fleet, "port").values()
    stackroll(*command)
    assert running(fleet) == {}
    assert not any(map(is_listening, ports))


def test_on_one_server(stackroll, fleet):
    stackroll(*UP_ONE)
    [url] = stackroll.json("outputs", "small")["urls"]
    assert [visit(url) for _ in range(2)] == [
        {"visit": number, "release": "v1", "instance": "app/server"} for number in (1, 2)
    ]
    assert len(running(fleet)) == 3
    assert len({server for _, server in running(fleet)}) == 1

    shown = {row["path"]: row for row in stackroll.json("resources", "small")}
    app = shown["app/server"]
    assert (app["status"], app["attributes"]["exit_code"]) == ("CREATE_COMPLETE", 0)
    assert app["attributes"]["stdout"] == "app is running"
    assert "PLAY RECAP" in shown["database/server"]["attributes"]["stdout"]
    take_down(stackroll, fleet, DOWN_ONE)


def test_on_five_servers_with_a_gated_upgrade_and_an_aborted_one(stackroll, fleet):
    stackroll(*UP_FIVE)
    urls = stackroll.json("outputs", "shop")["urls"]
    assert [releases(url) for url in urls] == [dict.fromkeys(INSTANCES, "v1")] * 5
    before = running(fleet)
    assert sorted(tier for tier, _ in before) == [*["app"] * 5, "database", *["proxy"] * 5]

    def keep_visiting():
        while not enough.wait(0.05):
            visits.append(visit(urls[1])["visit"])

    def gate_for_a_person():
        assert upgrade.poll() is None, upgrade.log.read_text()
        return [gate["gate"] for gate in stackroll.json("gates", "shop") if gate["transport"] == "person"]

    enough, visits = Event(), []
    with ThreadPoolExecutor() as threads:
        visitor = threads.submit(keep_visiting)
        try:
            upgrade = stackroll.start(*UPGRADE)
            [gate] = wait_until(gate_for_a_person, "the sign-off")
            assert releases(urls[0]) == dict.fromkeys(INSTANCES[:4], "v1") | {INSTANCES[4]: "v2"}
            stackroll("approve", gate)
            assert upgrade.wait(timeout=300) == 0, upgrade.log.read_text()
        finally:
            enough.set()
        visitor.result()
    assert visits
    assert visits == sorted(set(visits))
    assert releases(urls[0]) == dict.fromkeys(INSTANCES, "v2")
    upgraded = running(fleet)
    assert {key for key in before if before[key] != upgraded[key]} == {("app", n) for n in range(5)}

    aborted = stackroll(*BREAK, code=1)
    assert "cluster/4 answered with 500" in aborted.stdout + aborted.stderr
    assert releases(urls[0]) == dict.fromkeys(INSTANCES, "v2")
    assert [tier for (tier, n), pid in running(fleet).items() if pid != upgraded[tier, n]] == ["app"]
    take_down(stackroll, fleet, DOWN_FIVE)
