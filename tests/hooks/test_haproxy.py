"""examples/haproxy under load. The judge is the load generator's record, never the engine's."""

import os
import shutil
import signal
import sys
import threading
from collections import defaultdict
from http.client import HTTPConnection, HTTPException
from typing import NamedTuple

import psutil
import pytest

from tests.hooks.support import HAPROXY, needs_haproxy
from tests.support.commands import ROOT
from tests.support.waiting import free_port, is_listening, wait_until

pytestmark = [needs_haproxy, pytest.mark.slow]

MEMBERS = {f"{group}/{index}" for group in ("blue", "green") for index in range(3)}
FLOOR = 4


class Answer(NamedTuple):
    member: str
    release: str
    pid: int
    worker: str
    """HAProxy's process. There is a new one for each list of servers."""
    listed: int


class Load:
    """Clients that ask without a pause and never retry. Half keep their connection open."""

    def __init__(self, port):
        self.answers, self.failures = [], []
        self._port, self._stop = port, threading.Event()
        self._clients = [threading.Thread(target=self._ask, args=(n % 2,)) for n in range(4)]

    def __enter__(self):
        for client in self._clients:
            client.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        for client in self._clients:
            client.join()

    def _ask(self, keeps_open):
        balancer = HTTPConnection("127.0.0.1", self._port, timeout=60)
        while not self._stop.is_set():
            try:
                balancer.request("GET", "/", headers={} if keeps_open else {"connection": "close"})
                reply = balancer.getresponse()
                body = reply.read().decode()
                if reply.status != 200:
                    raise HTTPException(reply.status)
                member, release, pid = body.split()
                worker, listed = reply.headers["x-worker"], int(reply.headers["x-servers"])
                self.answers.append(Answer(member, release, int(pid), worker, listed))
            except Exception as error:
                self.failures.append(repr(error))
                balancer.close()
        balancer.close()

    def sample(self):
        """Who serves now: enough fresh answers for round robin to reach everyone many times."""
        start = len(self.answers) + len(self._clients)
        wait_until(lambda: len(self.answers) >= start + 60, "answers")
        return {(answer.member, answer.release, answer.pid) for answer in self.answers[start:]}


def fewest_in_service(answers):
    """The shortest list that HAProxy had, counting only members that answered where the record can tell."""
    by_worker = defaultdict(list)
    for answer in answers:
        by_worker[answer.worker].append(answer)
    counts = []
    for served in by_worker.values():
        listed = max(answer.listed for answer in served)  # A worker that is stopping says 0.
        answered = len({answer.member for answer in served})
        if listed:
            counts.append(answered if len(served) >= 2 * listed else listed)
    return min(counts)


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.fixture
def shop(stackroll):
    """Gives a way to bring the example to a release. `.port` is the balancer's."""
    shutil.copytree(ROOT / "examples/haproxy", stackroll.folder, dirs_exist_ok=True)
    stackroll.env["PATH"] += os.pathsep + HAPROXY.rpartition("/")[0]

    def up(release, *more, code=0):
        given = {"release": release, "folder": stackroll.folder, "port": up.port, "python": sys.executable}
        parameters = [word for name, value in given.items() for word in ("-p", f"{name}={value}")]
        return stackroll("up", "shop", "-t", "stack.yaml", *parameters, "--yes", *more, code=code)

    up.port = free_port()
    up("v1")
    return up


def test_a_good_release_and_an_aborted_one_fail_no_request_and_keep_the_floor(stackroll, shop):
    with Load(shop.port) as load:
        assert {found[:2] for found in load.sample()} == {(member, "v1") for member in MEMBERS}
        shop("v2")
        assert {found[:2] for found in load.sample()} == {(member, "v2") for member in MEMBERS}
        aborted = shop("broken-green", code=1)
        serving = load.sample()

    assert load.failures == []
    assert fewest_in_service(load.answers) == FLOOR
    assert "answered /checkout with 500" in aborted.stdout + aborted.stderr
    reached = {answer.member for answer in load.answers if answer.release == "broken-green"}
    assert reached, "the aborted release never served, so the rollback proves nothing"
    assert reached < MEMBERS
    assert {found[:2] for found in serving} == {(member, "v2") for member in MEMBERS}
    ever_served = {answer.pid for answer in load.answers}
    assert set(filter(is_running, ever_served)) == {pid for _, _, pid in serving}

    stackroll("down", "shop", "--yes")
    assert not any(map(is_running, ever_served))
    assert not is_listening(shop.port)


def test_the_record_shows_a_broken_floor_and_a_dead_server(stackroll, shop):
    template = stackroll.folder / "stack.yaml"
    careless = template.read_text().replace("min_in_service: 4", "min_in_service: 1")
    template.write_text(careless.replace("steps: [1, 50%]", "steps: [5]"))
    with Load(shop.port) as load:
        shop("v2")
        _, _, pid = load.sample().pop()
        assert load.failures == []
        assert fewest_in_service(list(load.answers)) < FLOOR
        os.kill(pid, signal.SIGKILL)
        wait_until(lambda: load.failures, "a failed request")
