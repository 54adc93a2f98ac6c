import re
import shlex
import shutil

import pytest
import yaml

from stackroll.errors import Refused
from stackroll.limits import Limits
from stackroll.service.inventory import parse_inventory
from stackroll_schemas.inventory import InventoryFile
from tests.support.commands import ROOT

GUIDE = (ROOT / "docs/placement.md").read_text()


def parse(text):
    return parse_inventory(InventoryFile(text=text, name="i.yaml"), Limits())


@pytest.mark.parametrize("remote", [False, True])
def test_the_example_puts_two_servers_on_different_racks_and_exports_them(stackroll, remote):
    shutil.copytree(ROOT / "examples/placement", stackroll.folder, dirs_exist_ok=True)
    if remote:
        stackroll.env["STACKROLL_URL"] = stackroll.serve("--no-auth").url
    printed = [
        stackroll(*shlex.split(line)).stdout for line in re.findall(r"^stackroll (.*)", GUIDE, re.MULTILINE)
    ]
    assert "standby on h5 (zone b, rack r4)" in printed[1]
    assert stackroll.json("outputs", "pair") == {"hosts": ["h2", "h5"], "racks": ["r2", "r4"]}
    found = stackroll.json(
        "inventory", "find", "--resources", "VCPU=7", "--requires", "storage:ssd", "--prefers", "avx2"
    )
    assert [provider["name"] for provider in found] == ["h3", "h4"]

    stackroll("plan", "pair", "-t", "pair.yaml", "--export", "placed.yaml")
    exported = yaml.safe_load((stackroll.folder / "placed.yaml").read_text())
    assert ("policies" in exported, exported["placements"]) == (False, {"primary": "h2", "standby": "h5"})
    stackroll("up", "twin", "-t", "placed.yaml")
    assert stackroll.json("outputs", "twin")["hosts"] == ["h2", "h5"]
    assert parse(stackroll("inventory", "show").stdout) == parse(
        (stackroll.folder / "inventory.yaml").read_text()
    )


def test_the_guides_inventory_means_what_it_says():
    provider = parse(re.findall(r"```yaml\n(.*?)```", GUIDE, re.DOTALL)[0]).providers["h1"]
    assert (provider.resources["VCPU"].usable, provider.address_or("other")) == (120, "h1")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "providers:\n  a:\n    resources: {VCPU: 1}\n    tag: [x]",
            "i.yaml:4:5: error: provider 'a' has no key 'tag'",
        ),
        (
            "providers:\n  a:\n    resources: {VCPU: -1}",
            "i.yaml:3:23: error: key 'resources.VCPU.total' of provider 'a'",
        ),
        (
            "providers:\n  a: {resources: {}}\n  a: {resources: {}}",
            "i.yaml:3:3: error: this key is repeated",
        ),
        ("provider: {}", "did you mean 'providers'?"),
        ("# nothing yet", "the file is empty"),
    ],
)
def test_a_mistake_in_an_inventory_is_named_with_its_place(text, message):
    with pytest.raises(Refused, match=re.escape(message)):
        parse(text)


def test_the_inventory_is_printed_whole_in_an_ascii_locale(stackroll):
    flavors = "flavors: {small: {description: Zoë, resources: {VCPU: 1}}}"
    stackroll("inventory", "load", stackroll.write("inventory.yaml", f"providers: {{}}\n{flavors}"))
    assert "Zoë" in stackroll("inventory", "show", env={"PYTHONIOENCODING": "ascii"}).stdout
