"""The real os-collect-config and heat-agents, unchanged, with all their files in one folder."""

import os
import signal
import subprocess
import tarfile
from contextlib import contextmanager
from shlex import quote

from tests.support.venvs import cached_venv

PACKAGES = ["os-collect-config==14.1.0", "os-apply-config==14.1.0"]
AGENTS = "heat_agents-13.0.0"


def _unpack_hooks(venv):
    """They are in the source archive, and not in the wheel."""
    download = ["download", "-q", "--no-deps", "--no-binary", "heat-agents", "-d", venv]
    subprocess.run([venv / "bin/python", "-m", "pip", *download, AGENTS.replace("-", "==")], check=True)
    with tarfile.open(venv / f"{AGENTS}.tar.gz") as archive:
        archive.extractall(venv, filter="data")


@contextmanager
def running_agent(root, settings):
    """`settings` is a server's `os_collect_config`. Scripts find `root` in $ROOT."""
    venv = cached_venv("agent", PACKAGES, then=_unpack_hooks)
    runner = venv / AGENTS / "heat-config"
    for folder in ("etc", "hooks"):
        (root / folder).mkdir(parents=True)
    (root / "hooks/script").symlink_to(venv / AGENTS / "heat-config-script/install.d/hook-script.py")
    configuration = root / "etc/os-collect-config.conf"
    configuration.write_text(f"[request]\nmetadata_url = {settings['request']['metadata_url']}\n")
    env = {
        "PATH": f"{venv / 'bin'}:{os.environ['PATH']}",
        "ROOT": root,
        "HEAT_CONFIG_HOOKS": root / "hooks",
        "HEAT_CONFIG_NOTIFY": runner / "bin/heat-config-notify",
        "HEAT_SHELL_CONFIG": root / "var/run/heat-config/heat-config",
        "HEAT_CONFIG_DEPLOYED": root / "deployed",
        "HEAT_CONFIG_DEPLOYED_OLD": root / "deployed",
        "HEAT_SCRIPT_WORKING": root / "scripts",
        "HEAT_SCRIPT_OUTPUTS": root / "outputs",
    }
    # The two steps that os-refresh-config would run. The first also rewrites the agent's configuration.
    refresh = (
        f"os-apply-config -t {quote(str(runner / 'os-apply-config'))} -o {quote(str(root))} && "
        + quote(str(runner / "os-refresh-config/configure.d/55-heat-config"))
    )
    command = [
        *(venv / "bin/os-collect-config", "--config-file", configuration, "--command", refresh),
        *("--cachedir", root / "cache", "--backup-cachedir", root / "backup"),
        *("--min-polling-interval", "0.1", "--polling-interval", "0.2"),
        "request",  # The only collector. Those that are on by default call a cloud's metadata address.
    ]
    with (
        (root / "log").open("w") as log,
        subprocess.Popen(command, env=env, stdout=log, stderr=log, start_new_session=True) as process,
    ):
        try:
            yield
        finally:
            os.killpg(process.pid, signal.SIGKILL)
