from stackroll_hosts import HostsEntry

from stackroll_workers.testing import check_repeatable


async def test_its_verbs_are_repeatable(tmp_path):
    hosts = tmp_path / "hosts"
    hosts.write_text("127.0.0.1 localhost\n")
    await check_repeatable(
        HostsEntry,
        {"file": str(hosts), "address": "192.0.2.1", "name": "db"},
        changed={"address": "192.0.2.2"},
        observe=lambda: [line.partition("#")[0] for line in hosts.read_text().splitlines()],
    )
