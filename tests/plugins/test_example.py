"""Installs examples/plugin, and follows its README."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.commands import ROOT

EXAMPLE = ROOT / "examples/plugin"


@pytest.mark.slow
def test_the_installed_package_is_found_tested_and_used(stackroll):
    folder, packages = shutil.copytree(EXAMPLE, stackroll.folder / "plugin"), stackroll.folder / "packages"
    assert "no resource type" in stackroll("types", "Example::HostsEntry", code=2).stderr
    stackroll.env |= {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "PYTHONPATH": str(packages),
    }
    commands = re.search(r"```sh\n(.*?)```", (EXAMPLE / "README.md").read_text(), re.DOTALL)[1]
    commands = commands.replace("pip install", 'pip install --target "$PYTHONPATH"')
    done = subprocess.run(
        ["sh", "-ec", commands], cwd=folder, env=stackroll.env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "1 passed" in done.stdout
    assert sorted(re.findall(r"(?m)^(\S+ \w+)  # stackroll", done.stdout)) == [
        "192.0.2.1 db",
        "192.0.2.2 web",
    ]
    assert (folder / "hosts").read_text() == ""

    stackroll("up", "names", "-t", folder / "stack.yaml", "-p", f"file={folder}/hosts")
    (folder / "hosts").write_text((folder / "hosts").read_text().replace("192.0.2.1", "192.0.2.9"))
    stackroll("check", "names", code=1)
    stackroll("check", "names", "--repair")
    assert sorted(re.findall(r"192\S+", (folder / "hosts").read_text())) == ["192.0.2.1", "192.0.2.2"]


def test_the_manual_quotes_the_example():
    sources = "".join(path.read_text() for path in EXAMPLE.iterdir() if path.is_file())
    page = (ROOT / "docs/plugins.md").read_text().partition("## Tools")[0]
    blocks = re.findall(r"```(?:python|toml)\n(.*?)```", page, re.DOTALL)
    assert len(blocks) == 3
    assert [block for block in blocks if block not in sources] == []
