"""Each interface that users call, behind one way of asking.

`ask` gives the cost of one feature, or None if the interface lacks it. A failure raises.
"""

import asyncio
import http.client
import json
import time

import yaml

from benchmarks.setups import Cost, cluster, embedded, one_server, peak_mebibytes, whole_process
from stackroll import Client
from stackroll_schemas.jobs import JOB_MODELS
from stackroll_schemas.sources import Source

JOBS = ("apply", "rollback", "check", "delete")


class EmbeddedCli:
    name, setup = "Embedded CLI", staticmethod(embedded)

    def __init__(self, command):
        self.command, self.env = command, {}

    def ask(self, feature, stack, source=None):
        arguments = {"apply": ["up", stack, "--yes"], "delete": ["down", stack, "--yes"]}.get(feature)
        arguments = arguments or ([feature] if feature in ("validate", "list") else [feature, stack])
        if source:
            for name, text in source["files"].items():
                self.command.write(name, text)
            text = yaml.dump(source["template"], Dumper=yaml.CSafeDumper)
            arguments += ["-t", self.command.write("stack.yaml", text)]
        return whole_process(self.command, *arguments, env=self.env)[0]


class RemoteCli(EmbeddedCli):
    name, setup = "Remote CLI", staticmethod(one_server)

    def __init__(self, command):
        self.command, self.env = command, {"STACKROLL_URL": command.server.url}


class Http:
    name, setup = "HTTP", staticmethod(one_server)

    def __init__(self, command):
        self.command, self.server = command, command.server

    def ask(self, feature, stack, source=None):
        job = _job(feature, stack, source or {})
        path, body = {
            **dict.fromkeys(JOBS, ("jobs?wait=300", job)),
            "plan": ("plans", job),
            "validate": ("validations", source),
            "list": ("views/stacks", None),
            "show": (f"views/stacks/{stack}", None),
            "events": (f"events/stream?stack={stack}&follow=false", None),
        }.get(feature, (f"views/stacks/{stack}/{feature}", None))
        connection, sent = (
            http.client.HTTPConnection("127.0.0.1", self.server.port),
            body and json.dumps(body),
        )
        began = time.perf_counter()
        connection.request("POST" if body else "GET", f"/v1/default/{path}", sent)
        response = connection.getresponse()
        answer, seconds = response.read(), time.perf_counter() - began
        assert response.status == 200, answer[:2000]
        assert feature not in JOBS or json.loads(answer)["status"] == "completed", answer[:2000]
        return Cost(seconds, peak_mebibytes(self.server))


class PythonClient:
    name, setup = "Python client", staticmethod(one_server)

    def __init__(self, command):
        self.command, self.server, self.url = command, command.server, command.server.url

    def ask(self, feature, stack, source=None):
        async def timed():
            async with Client(self.url) as client:
                began = time.perf_counter()
                await _call(client, feature, stack, source or {})
                return Cost(time.perf_counter() - began, peak_mebibytes(self.server))

        return asyncio.run(timed())


class Amqp(PythonClient):
    name, setup = "AMQP, cluster", staticmethod(cluster)

    def __init__(self, command):
        self.command, self.server, self.url = command, command.server, command.broker

    def ask(self, feature, stack, source=None):
        return super().ask(feature, stack, source) if feature in JOBS else None


def _job(action, stack, source):
    return (
        {"action": action, "stack": stack} | source | ({"allow_destroy": True} if action == "apply" else {})
    )


async def _call(client, feature, stack, source):
    match feature:
        case "validate":
            await client.validate(Source(**source))
        case "plan":
            await client.plan(JOB_MODELS["plan"](stack=stack, **source))
        case "list":
            await client.stacks()
        case "events":
            assert sum([1 async for _ in client.events(stack)])
        case _ if feature in JOBS:
            await client.run(JOB_MODELS[feature](**_job(feature, stack, source)))
        case _:
            await getattr(client, feature)(stack)


DOORS = {"embedded": EmbeddedCli, "remote": RemoteCli, "http": Http, "client": PythonClient, "amqp": Amqp}
