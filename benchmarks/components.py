"""Runs dependent script steps on real OpenSSH servers, with stackroll and with ansible-playbook.

    python -m benchmarks.components [--hosts 20] [--steps 5] [--runs 3]

Each step is given the output of the one before. Both sides are timed as whole commands, in turns, each on
new servers to which nothing is connected yet. Ansible has pipelining, ControlPersist, a fork for each host,
no facts and no search for Python. stackroll's time includes placing the servers.
"""

import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.setups import duration, embedded, parser_for, print_heading, print_row, whole_process
from tests.support.sshd import ssh_servers
from tests.support.templates import attr, group, hot

STEP = 'echo "$given" >> "$HOME/steps"; printf %s "$given+"'


def with_stackroll(command, fleet, steps, word):
    flavors = {"whole": {"resources": {"VCPU": 1}}}
    inventory = {"providers": fleet.providers(resources={"VCPU": 1}), "flavors": flavors}
    command("inventory", "load", command.write("inventory.yaml", json.dumps(inventory)))
    components = {
        f"step{n}": {
            "config": f'{STEP} > "$heat_outputs_path.result"',
            "inputs": {"given": attr(f"step{n - 1}", "resource.0.result") if n else word},
            "outputs": ["result"],
        }
        for n in range(steps)
    }
    servers = group(len(fleet), {"type": "Fleet::Server", "properties": {"flavor": "whole"}})
    template = hot({"all": servers}, components=components, hosting=dict.fromkeys(components, "all"))
    path = command.write("stack.yaml", json.dumps(template))
    return whole_process(command, "up", "app", "-t", path, env=fleet.env)[0].seconds


def with_ansible(command, fleet, steps, word):
    tasks = [
        {
            "shell": STEP,
            "environment": {"given": f"{{{{ step{n - 1}.stdout }}}}" if n else word},
            "register": f"step{n}",
        }
        for n in range(steps)
    ]
    play = command.write("play.yaml", json.dumps([{"hosts": "all", "gather_facts": False, "tasks": tasks}]))
    hosts = "".join(f"h{n} ansible_host=127.0.0.1 ansible_port={each.port}\n" for n, each in enumerate(fleet))
    settings = {
        "ANSIBLE_HOME": str(command.folder / "ansible"),
        "ANSIBLE_SSH_CONTROL_PATH_DIR": str(command.folder / "sockets"),
        "ANSIBLE_FORKS": str(len(fleet)),
        "ANSIBLE_PIPELINING": "true",
        "ANSIBLE_PYTHON_INTERPRETER": sys.executable,
        "ANSIBLE_PRIVATE_KEY_FILE": fleet.env["STACKROLL_SSH_KEY"],
        "ANSIBLE_SSH_COMMON_ARGS": f"-F none -o UserKnownHostsFile={fleet.env['STACKROLL_SSH_KNOWN_HOSTS']}",
    }
    argv = [Path(sys.executable).with_name("ansible-playbook"), "-i", command.write("hosts", hosts), play]
    began = time.perf_counter()
    done = subprocess.run(
        argv, env=command.env | settings, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return time.perf_counter() - began


def timed(side, hosts, steps, word):
    with embedded() as command, ssh_servers(hosts) as fleet:
        seconds = side(command, fleet, steps, word)
        for server in fleet:
            assert (server.home / "steps").read_text().split() == [word + "+" * n for n in range(steps)]
        return seconds


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--hosts", type=int, default=20)
    parser.add_argument("--steps", type=int, default=5)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    times = {with_stackroll: [], with_ansible: []}
    for run in range(options.runs):
        for side, seconds in times.items():
            seconds.append(timed(side, options.hosts, options.steps, f"w{options.seed}.{run}"))
    ours, theirs = map(statistics.median, times.values())
    print_heading(f"Median of {options.runs}", "stackroll", "ansible-playbook", "Times faster", "Target")
    what = f"{options.steps} dependent steps on {options.hosts} SSH hosts"
    print_row(what, duration(ours), duration(theirs), f"{theirs / ours:.1f}", 3)


if __name__ == "__main__":
    main()
