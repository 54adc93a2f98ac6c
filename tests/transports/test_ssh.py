"""Against real OpenSSH servers."""

import asyncio
import os
import socket
import time
from pathlib import Path

import asyncssh
import pytest

from stackroll_workers.software import ssh
from stackroll_workers.software.shell import Unreachable
from tests.support.waiting import eventually
from tests.transports.support import HELD


def setting(name):
    return Path(os.environ[f"STACKROLL_SSH_{name}"])


async def test_one_connection_serves_step_after_step(remote):
    for step in range(1, 26):
        await remote.create("echo ran >> log", task={"step": step}, repeatable=True)
    assert (len(remote.log), remote.server.logins) == (25, 1)


@pytest.mark.parametrize(("limits", "scripts"), [({}, 25), ({"MaxSessions": 2, "MaxStartups": 2}, 7)])
async def test_more_scripts_run_at_once_than_a_connection_can_carry(over_ssh, limits, scripts):
    async with over_ssh(**limits) as remote:
        os.mkfifo(remote.home / "gate")
        script = "exec 3<> gate; echo ran >> log; read _ <&3"
        running = asyncio.gather(*(remote.create(script, task={"key": f"k{n}"}) for n in range(scripts)))
        await eventually(lambda: len(remote.log) == scripts, "all to run at once")
        (remote.home / "gate").write_text("\n" * scripts)
        await running
        assert remote.server.logins == -(-scripts // limits.get("MaxSessions", 10))
        assert "MaxStartups" not in (remote.server.folder / "log").read_text()


async def test_only_so_many_idle_connections_are_kept(remote, monkeypatch):
    monkeypatch.setattr(ssh, "_MAX_IDLE", 1)
    usual, alias = remote.connect, f"{remote.connect}/"
    for step, remote.connect in enumerate([usual, alias, alias, usual]):
        await remote.create("true", task={"step": step})
    assert remote.server.logins == 3


async def test_a_script_outlives_its_connection(remote):
    running = asyncio.create_task(remote.create(HELD, outputs=["result"]))
    await remote.has_begun()
    remote.server.drop_connections()
    await eventually(lambda: remote.server.logins == 2, "a new connection")
    remote.let_go()
    assert (await running)["result"] == "done"
    assert remote.log == ["ran", "finished"]


async def test_a_server_that_restarts_under_a_script_leaves_its_outcome_unknown(remote):
    running = asyncio.create_task(remote.failure(HELD))
    await remote.has_begun()
    remote.server.stop()
    remote.server.start()
    assert "its outcome is unknown" in str(await running)
    assert remote.log == ["ran"]


@pytest.mark.parametrize("known", ["nothing", "another key", "nothing, and told not to check"])
async def test_a_host_whose_key_is_not_known_gets_no_login(remote, known):
    other = asyncssh.generate_private_key("ssh-ed25519").export_public_key().decode()
    setting("KNOWN_HOSTS").write_text(f"[127.0.0.1]:{remote.server.port} {other}" * (known == "another key"))
    if "not to check" in known:
        setting("CONFIG").write_text("StrictHostKeyChecking no\nUserKnownHostsFile none\n")
    assert "the host key of 127.0.0.1 is unknown or has changed" in str(await remote.failure("true"))
    assert remote.server.logins == 0
    setting("KNOWN_HOSTS").write_text(remote.server.known_hosts_line)
    await remote.create("true")


async def test_a_broken_line_among_the_known_hosts_is_passed_over(remote):
    known = b"# caf\xe9\nhalf-a-line\n@unknown marker key\n" + remote.server.known_hosts_line.encode()
    setting("KNOWN_HOSTS").write_bytes(known)
    assert (await remote.create("echo in"))["stdout"] == "in"


async def test_a_worker_with_no_known_hosts_at_all_trusts_nobody(remote, monkeypatch, tmp_path):
    monkeypatch.delenv("STACKROLL_SSH_KNOWN_HOSTS")
    monkeypatch.setenv("HOME", str(tmp_path))
    setting("CONFIG").write_text("UserKnownHostsFile none\n")
    assert "is unknown or has changed" in str(await remote.failure("true"))


async def test_the_users_own_keys_and_a_certificate_authority_are_the_default(
    over_ssh, monkeypatch, tmp_path
):
    authority, host_key = (asyncssh.generate_private_key("ssh-ed25519") for _ in range(2))
    (own := tmp_path / "user/.ssh").mkdir(parents=True)
    (own / "host").touch(0o600)
    host_key.write_private_key(own / "host")
    authority.generate_host_certificate(host_key, "h", principals=["127.0.0.1"]).write_certificate(
        own / "cert"
    )
    (own / "known_hosts").write_text(f"@cert-authority * {authority.export_public_key().decode()}")
    async with over_ssh(HostKey=own / "host", HostCertificate=own / "cert") as remote:
        setting("KEY").rename(own / "id_ed25519")
        monkeypatch.setenv("HOME", str(own.parent))
        for name in (
            "STACKROLL_SSH_KEY",
            "STACKROLL_SSH_KNOWN_HOSTS",
            "STACKROLL_SSH_CONFIG",
            "SSH_AUTH_SOCK",
        ):
            monkeypatch.delenv(name, raising=False)
        assert (await remote.create("echo in"))["stdout"] == "in"


async def test_a_jump_host_is_used(remote):
    setting("CONFIG").write_text(
        f"Host inner\n ProxyJump outer\n"
        f"Host *\n HostName 127.0.0.1\n Port {remote.server.port}\n IdentityAgent none\n"
        f" IdentityFile {setting('KEY')}\n UserKnownHostsFile {setting('KNOWN_HOSTS')}\n"
    )
    remote.connect = "ssh://inner"
    assert (await remote.create("echo in"))["stdout"] == "in"
    assert remote.server.logins == 2


async def test_a_wrong_key_or_setting_is_named(remote, monkeypatch):
    asyncssh.generate_private_key("ssh-ed25519").write_private_key(setting("KEY"))
    assert "accepts none of the worker's keys" in str(await remote.failure("true"))
    setting("KEY").write_text("not a key")
    assert "keys or settings cannot be used" in str(await remote.failure("true"))
    setting("KEY").unlink()
    assert "STACKROLL_SSH_KEY names" in str(await remote.failure("true"))
    monkeypatch.setenv("STACKROLL_SSH_TIMEOUT", "soon")
    assert "must be a positive number" in str(await remote.failure("true"))


async def test_an_unreachable_host_ends_in_a_timeout(remote, monkeypatch):
    remote.server.stop()
    monkeypatch.setenv("STACKROLL_SSH_TIMEOUT", "0.3")
    assert "s trying to reach 127.0.0.1: it " in str(await remote.failure("true"))
    monkeypatch.delenv("STACKROLL_SSH_TIMEOUT")
    with socket.create_server(("127.0.0.1", remote.server.port)):
        error = await remote.failure("true", task={"deadline": time.time() + 0.3})
    assert str(error).startswith("timed out after")


async def test_a_host_that_comes_up_late_is_waited_for(remote):
    remote.server.stop()
    running = asyncio.create_task(remote.create("echo up"))
    await asyncio.wait([running], timeout=0.2)
    remote.server.start()
    assert (await running)["stdout"] == "up"


async def test_a_lost_host_blocks_a_delete_only_if_something_ran_there(remote, monkeypatch):
    remote.server.stop()
    monkeypatch.setenv("STACKROLL_SSH_TIMEOUT", "0.1")
    await remote.kind.delete(*remote.prepare("", verb="delete", task={"physical_id": "key"}))
    await remote.kind.delete(*remote.prepare("", verb="delete", delete="true"))
    with pytest.raises(Unreachable):
        await remote.kind.delete(
            *remote.prepare("", verb="delete", task={"attributes": {"exit_code": 1}}, delete="true")
        )


async def test_what_a_login_prints_is_not_taken_for_the_scripts(over_ssh):
    async with over_ssh(ForceCommand='echo welcome; echo motd >&2; eval "$SSH_ORIGINAL_COMMAND"') as remote:
        assert await remote.create("echo mine") == {"stdout": "mine", "stderr": "", "exit_code": 0}


async def test_an_account_with_no_shell_says_so(over_ssh):
    async with over_ssh(ForceCommand="echo This account is not available.; exit 1") as remote:
        assert "shell exited with code 1: This account is not available." in str(await remote.failure("true"))
