"""OpenTofu: one whole `tofu apply` of built-in terraform_data resources, with local state.

Options: parallelism; count=1 declares a wide stack as one block with `count`.
"""

import json
import os
import subprocess
from pathlib import Path

from benchmarks.peers.case import Case, require


def template(case: Case) -> str:
    if case.shape != "chain" and case.option("count", 0):
        return f'resource "terraform_data" "r" {{\n count = {case.n}\n input = count.index + 1\n}}\n'
    chained = case.shape == "chain"
    inputs = [f"terraform_data.r{i - 1}.output" if chained and i else i for i in range(case.n)]
    return "".join(
        f'resource "terraform_data" "r{i}" {{ input = {value} + 1 }}\n' for i, value in enumerate(inputs)
    )


def tofu(*arguments: str) -> str:
    env = os.environ | {"CHECKPOINT_DISABLE": "1", "TF_IN_AUTOMATION": "1", "TF_CLI_CONFIG_FILE": os.devnull}
    command = ["tofu", *arguments, "-no-color", "-input=false"]
    return subprocess.run(command, env=env, check=True, stdout=subprocess.PIPE, text=True).stdout


def run(case: Case) -> None:
    Path("main.tf").write_text(template(case))
    tofu("init")
    apply = ("apply", "-auto-approve", f"-parallelism={case.option('parallelism', 10)}")
    with case.timed():
        report = tofu(*apply)

    require(f"Resources: {case.n} added, 0 changed" in report, report[-200:])
    resources = json.loads(Path("terraform.tfstate").read_text())["resources"]
    outputs = sorted(i["attributes"]["output"]["value"] for r in resources for i in r["instances"])
    case.check(outputs[-1:] if case.shape == "chain" else outputs)
