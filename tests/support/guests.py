"""Plays a server's os-collect-config and hooks."""

import email
import json

from tests.support.waiting import eventually


def inputs_of(run):
    return {given["name"]: given["value"] for given in run["inputs"]}


class Guest:
    """`http` is an httpx.AsyncClient."""

    def __init__(self, settings, http):
        """`settings` is the `os-collect-config` section of the server's metadata."""
        self.url, self.http = settings["request"]["metadata_url"], http
        self.begun = []
        """The ids of the runs that it has taken. Like the real agent, it takes each once."""

    @classmethod
    def from_user_data(cls, text, http):
        [part] = (p for p in email.message_from_string(text).walk() if p.get_filename() == "cfn-init-data")
        return cls(json.loads(part.get_payload(decode=True))["os-collect-config"], http)

    async def poll(self):
        response = await self.http.get(self.url)
        assert response.status_code == 200, response.text
        return response.json()

    async def new_runs(self):
        return [run for run in (await self.poll())["deployments"] if run["id"] not in self.begun]

    async def all_runs(self, count):
        """Wait until it is offered that many."""

        async def enough():
            return len(runs := await self.new_runs()) == count and runs

        return await eventually(enough, f"{count} runs for the guest")

    async def take(self):
        """Wait for a run that it has not seen."""
        run, *_ = await eventually(self.new_runs, "a run for the guest")
        self.begun.append(run["id"])
        return run

    async def signal(self, run, code=0, **more):
        inputs = inputs_of(run)
        body = {"deploy_stdout": "", "deploy_stderr": "", "deploy_status_code": code} | more
        return await self.http.request(inputs["deploy_signal_verb"], inputs["deploy_signal_id"], json=body)

    async def answer(self, code=0, **more):
        """Take the next run, report how it ended, and give the run."""
        response = await self.signal(run := await self.take(), code, **more)
        assert response.status_code == 200, response.text
        return run
