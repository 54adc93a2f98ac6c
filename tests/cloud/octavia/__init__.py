"""Octavia for a cloud that has none: installed in a venv of its own, started, and put in the catalog."""

import fcntl
import hashlib
import os
import secrets
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.support.waiting import free_port, is_listening, wait_until

HERE = Path(__file__).parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "stackroll"
SERVICE = "stackroll-test-octavia"


@contextmanager
def running_octavia(site, folder):
    """It needs MariaDB's root, by the unix socket. A cloud's own Octavia is used as it is."""
    identity = site.admin.sdk.identity
    if any(service.name != SERVICE for service in identity.services(type="load-balancer")):
        yield
        return
    CACHE.mkdir(parents=True, exist_ok=True)
    port, database = free_port(), f"stackroll_test_{secrets.token_hex(6)}"
    with (
        (CACHE / "octavia.lock").open("w") as lock,
        (folder / "octavia.log").open("w") as log,
        ExitStack() as undo,
    ):
        fcntl.flock(lock, fcntl.LOCK_EX)  # A catalog has room for one.
        for left_by_a_killed_run in list(identity.services(name=SERVICE)):
            identity.delete_service(left_by_a_killed_run)
        programs = _install()
        _sql(f"CREATE DATABASE {database} CHARACTER SET utf8")
        undo.callback(_sql, f"DROP DATABASE {database}")
        config = ["--config-file", _configure(site, folder, port, database)]
        subprocess.run([programs / "octavia-db-manage", *config, "upgrade", "head"], stdout=log, check=True)
        process = subprocess.Popen(
            [programs / "python", "-P", HERE / "serve.py", *config], stdout=log, stderr=log
        )
        undo.callback(process.wait)
        undo.callback(process.kill)
        wait_until(lambda: is_listening(port) or process.poll() is not None, "Octavia", timeout=180)
        assert process.poll() is None, f"Octavia stopped; see {log.name}"
        service = identity.create_service(type="load-balancer", name=SERVICE)
        undo.callback(identity.delete_service, service)
        region = site.admin.sdk.config.get_region_name()
        url = f"http://127.0.0.1:{port}"
        identity.create_endpoint(service_id=service.id, interface="public", url=url, region_id=region)
        yield


def _install():
    pins = HERE / "requirements.txt"
    venv = CACHE / f"octavia-{hashlib.sha256(pins.read_bytes()).hexdigest()[:12]}"
    if not (venv / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", venv], check=True)
        subprocess.run(
            [venv / "bin/pip", "install", "--quiet", "--no-compile", "--no-deps", "-r", pins], check=True
        )
        (venv / "installed").touch()
    return venv / "bin"


def _configure(site, folder, port, database):
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout ca.key -out ca.pem"
    subprocess.run(request.split(), cwd=folder, check=True, capture_output=True)
    login = {"auth_type": "password", **site.admin.sdk.config.auth}
    text = (HERE / "octavia.conf").read_text()
    path = folder / "octavia.conf"
    path.write_text(
        text.format(
            port=port,
            folder=folder,
            database=f"mysql+pymysql://root@localhost/{database}?unix_socket={_sql('SELECT @@socket')}",
            login="\n".join(f"{name} = {value}" for name, value in login.items()),
        )
    )
    return path


def _sql(statement):
    return subprocess.check_output(
        ["mariadb", "--protocol=socket", "-uroot", "-NBe", statement], text=True
    ).strip()
