"""OpenStack Heat on loopback: `python benchmarks/peers/peer_heat.py up`, or `down`.

It needs RabbitMQ (guest/guest, rabbitmqctl) and MariaDB (root, no password) on this machine.
Heat sleeps a second after it starts each resource that waits for no other. This one does not,
which makes it the harder baseline.

There is no Keystone and nothing is verified: a token of the form "user:project" names the
caller (user "admin" has the admin role, others are members); any other request is "admin"
in the project its URL names. /identity/v3 hands out such tokens for any password, which
Heat needs to act on signals.
"""

import fcntl
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
import uuid
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

PACKAGES = ["openstack-heat==27.0.1", "pymysql", "gunicorn==27.0.1"]
HOME = Path(tempfile.gettempdir(), "stackroll-peers", "heat")
PORT, WORKERS, THREADS = 18005, 2, 64
NAME = f"peer_heat_{PORT}"  # database, its user and password, and the vhost
VENV, STATE = HOME / "venv", HOME / str(PORT)
BIN, CONF = VENV / "bin", STATE / "heat.conf"
ROOT = f"http://127.0.0.1:{PORT}"
SERVICES = {
    "engine": [BIN / "heat-engine", "--config-file", CONF],
    "api": [BIN / "python", Path(__file__).resolve(), "serve-api", CONF],
}

# A nested stack holds one RPC thread until it finishes, so WORKERS * THREADS must exceed
# the number of nested stacks in progress. Spare threads cost CPU: each wakes every second.
HEAT_CONF = f"""\
[DEFAULT]
host = peer-heat
transport_url = rabbit://guest:guest@127.0.0.1:5672/{NAME}
log_config_append = {STATE}/logging.ini
num_engine_workers = {WORKERS}
executor_thread_pool_size = {THREADS}
rpc_response_timeout = 600
keystone_backend = heat.engine.clients.os.keystone.fake_keystoneclient.FakeKeystoneClient
deferred_auth_method = password
auth_encryption_key = {NAME:_<32}
environment_dir = {STATE}/environment.d
template_dir = {STATE}/templates
plugin_dirs = {STATE}/plugins
enable_stack_abandon = true
enable_stack_adopt = true
hidden_stack_tags = hidden
max_resources_per_stack = -1
max_stacks_per_tenant = -1
max_software_configs_per_tenant = -1
max_software_deployments_per_tenant = -1
max_events_per_stack = 0
max_nested_stack_depth = 10
max_template_size = 33554432
max_json_body_size = 67108864
[database]
connection = mysql+pymysql://{NAME}:{NAME}@127.0.0.1:3306/{NAME}
max_pool_size = 32
[paste_deploy]
api_paste_config = {STATE}/api-paste.ini
flavor = noauth
[clients_keystone]
auth_uri = {ROOT}/identity
[oslo_messaging_notifications]
driver = noop
[yaql]
limit_iterators = 100000
memory_quota = 100000000
"""

LOGGING_INI = """\
[loggers]
keys = root
[handlers]
keys = out
[formatters]
keys = plain
[logger_root]
level = WARNING
handlers = out
[handler_out]
class = StreamHandler
formatter = plain
[formatter_plain]
format = %(asctime)s %(process)d %(levelname)s %(name)s %(message)s
"""

UNPACED_PLUGIN = """\
import time, types
from heat.engine import stack
stack.time = types.SimpleNamespace(**vars(time) | {"sleep": lambda _: time.sleep(0)})
"""


def run(*argv: object) -> str:
    done = subprocess.run([str(a) for a in argv], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{argv[0]} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def sql(statements: str) -> str:
    return run(shutil.which("mariadb") or "mysql", "-uroot", "-Ne", statements)


def has_vhost() -> bool:
    return NAME in run("rabbitmqctl", "-q", "list_vhosts").split()


def install() -> None:
    stamp = VENV / "installed"
    with (HOME / "install.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if stamp.exists() and stamp.read_text().split() == PACKAGES:
            return
        print(f"installing Heat into {VENV}", file=sys.stderr)
        uv = shutil.which("uv")
        run(sys.executable, "-m", "venv", *(["--without-pip"] if uv else []), VENV)
        if not uv:
            run(BIN / "pip", "install", "uv")
        run(uv or BIN / "uv", "pip", "install", "--compile-bytecode", "--python", BIN / "python", *PACKAGES)
        stamp.write_text(" ".join(PACKAGES))


def provision() -> None:
    for folder in ("environment.d", "templates", "plugins"):
        (STATE / folder).mkdir(exist_ok=True)
    CONF.write_text(HEAT_CONF)
    (STATE / "logging.ini").write_text(LOGGING_INI)
    (STATE / "plugins/unpaced.py").write_text(UNPACED_PLUGIN)
    paste = (VENV / "etc/heat/api-paste.ini").read_text()  # identify() replaces this filter
    (STATE / "api-paste.ini").write_text(paste.replace(" noauth context ", " context "))
    if not has_vhost():
        run("rabbitmqctl", "add_vhost", NAME)
    run("rabbitmqctl", "set_permissions", "-p", NAME, "guest", ".*", ".*", ".*")
    sql(f"CREATE DATABASE IF NOT EXISTS {NAME} CHARACTER SET utf8;")
    for user in (f"{NAME}@localhost", f"{NAME}@'127.0.0.1'"):
        sql(f"CREATE USER IF NOT EXISTS {user} IDENTIFIED BY '{NAME}';GRANT ALL ON {NAME}.* TO {user};")
    run(BIN / "heat-manage", "--config-file", CONF, "db_sync")


def pids(service: str) -> list[int]:
    """The process that the pid file names and its descendants, if still alive."""
    pid_file = STATE / f"{service}.pid"
    if not pid_file.exists():
        return []
    leader, found = int(pid_file.read_text()), []
    marker = f"PEER_HEAT_INSTANCE={STATE}".encode()  # guards against a recycled pid
    for proc in Path("/proc").glob("[0-9]*"):
        try:
            pid = int(proc.name)
            if os.getsid(pid) == leader and marker in (proc / "environ").read_bytes().split(b"\0"):
                found.append(pid)
        except OSError:
            continue
    return found


def call(method: str, path: str, body: object = None) -> Any:
    data = None if body is None else json.dumps(body).encode()
    headers = {"Content-Type": "application/json"}
    request = urllib.request.Request(f"{ROOT}/v1/peer-heat{path}", data, headers, method=method)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(request, timeout=60) as reply:
        return json.loads(reply.read() or "null")


def wait_for(what: str, ready: Callable[[], bool]) -> None:
    deadline, error = time.monotonic() + 180, ""
    while time.monotonic() < deadline and all(pids(service) for service in SERVICES):
        try:
            if ready():
                return
        except OSError as exc:
            error = f" ({exc})"
        time.sleep(0.1)
    sys.exit(f"gave up waiting for {what}{error}; see {STATE}/*.log")


def probe() -> None:
    # A call sent before the engine's queue exists is lost; it opens the database after that.
    connections = f"SELECT count(*) FROM information_schema.processlist WHERE user = '{NAME}'"
    wait_for("the engine", lambda: int(sql(connections)) > 0)
    wait_for("the API", lambda: bool(call("GET", "/stacks")))
    name = f"probe-{uuid.uuid4().hex}"
    template = {"heat_template_version": "2021-04-16", "resources": {"r": {"type": "OS::Heat::None"}}}
    stack = call("POST", "/stacks", {"stack_name": name, "template": template})["stack"]
    path = f"/stacks/{name}/{stack['id']}"
    wait_for("a stack", lambda: call("GET", path)["stack"]["stack_status"] == "CREATE_COMPLETE")
    call("DELETE", path)


def up() -> None:
    STATE.mkdir(parents=True, exist_ok=True)
    if all(pids(service) for service in SERVICES):
        probe()
        return
    vacate()
    install()
    provision()
    # SPT_NOENV keeps the marker readable after the services rename their processes.
    environ = os.environ | {"PEER_HEAT_INSTANCE": str(STATE), "SPT_NOENV": "1"}
    for service, argv in SERVICES.items():
        with (STATE / f"{service}.log").open("w") as log:
            child = subprocess.Popen(
                [str(a) for a in argv],
                env=environ,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        (STATE / f"{service}.pid").write_text(str(child.pid))
    probe()


def down() -> None:
    for service in reversed(SERVICES):
        for sig in (signal.SIGTERM, signal.SIGKILL):
            if pids(service):
                os.killpg(int((STATE / f"{service}.pid").read_text()), sig)
            deadline = time.monotonic() + 5
            while pids(service) and time.monotonic() < deadline:
                time.sleep(0.1)
        (STATE / f"{service}.pid").unlink(missing_ok=True)


def vacate() -> None:
    down()
    try:
        socket.create_server(("127.0.0.1", PORT)).close()
    except OSError:
        sys.exit(f"port {PORT} is taken")


def token_body(user: str, project: str) -> dict[str, Any]:
    domain = {"id": "default", "name": "Default"}
    urls = {
        "orchestration": f"{ROOT}/v1/{project}",
        "cloudformation": f"{ROOT}/cfn/v1",
        "identity": f"{ROOT}/identity/v3",
    }
    roles = ["admin"] * (user == "admin") + ["member", "reader"]
    return {
        "token": {
            "methods": ["password"],
            "issued_at": "2020-01-01T00:00:00Z",
            "expires_at": "2099-01-01T00:00:00Z",
            "user": {"id": user, "name": user, "domain": domain},
            "project": {"id": project, "name": project, "domain": domain},
            "roles": [{"id": role, "name": role} for role in roles],
            "catalog": [
                {
                    "type": kind,
                    "name": kind,
                    "endpoints": [
                        {"interface": "public", "region": "RegionOne", "region_id": "RegionOne", "url": url}
                    ],
                }
                for kind, url in urls.items()
            ],
        }
    }


def identity(environ: dict[str, Any], respond: Callable[..., object]) -> Iterable[bytes]:
    """The two Identity v3 calls that clients make: discovery and password login."""
    code, headers = "200 OK", [("Content-Type", "application/json")]
    links = [{"rel": "self", "href": f"{ROOT}/identity/v3/"}]
    body: object = {"version": {"id": "v3.14", "status": "stable", "links": links}}
    if environ["PATH_INFO"] == "/identity/v3/auth/tokens" and environ["REQUEST_METHOD"] == "POST":
        auth = json.loads(environ["wsgi.input"].read(int(environ["CONTENT_LENGTH"])))["auth"]
        user = auth["identity"].get("password", {}).get("user", {}).get("name", "admin")
        scope = auth.get("scope", {}).get("project", {})
        project = scope.get("id") or scope.get("name") or "admin"
        code, body = "201 Created", token_body(user, project)
        headers.append(("X-Subject-Token", f"{user}:{project}"))
    elif environ["PATH_INFO"].rstrip("/") not in ("/identity", "/identity/v3"):
        code, body = "404 Not Found", {"error": {"code": 404, "message": "not implemented"}}
    respond(code, headers)
    return [json.dumps(body).encode()]


def identify(environ: dict[str, Any]) -> None:
    """Set the headers that token validation would."""
    user, _, project = environ.get("HTTP_X_AUTH_TOKEN", "").partition(":")
    if not project:
        user, project = "admin", [*environ["PATH_INFO"].split("/"), "", ""][2] or "admin"
    info = environ["keystone.token_info"] = token_body(user, project)
    headers = {
        "USER_ID": user,
        "USER_NAME": user,
        "AUTH_USER": user,
        "AUTH_KEY": "unused",
        "PROJECT_ID": project,
        "PROJECT_NAME": project,
        "USER_DOMAIN_ID": "default",
        "PROJECT_DOMAIN_ID": "default",
        "ROLES": ",".join(role["name"] for role in info["token"]["roles"]),
        "AUTH_TOKEN": f"{user}:{project}",
        "AUTH_URL": f"{ROOT}/identity/v3",
    }
    environ.update({f"HTTP_X_{name}": value for name, value in headers.items()})


def serve_api() -> None:
    """Heat ships its API as a WSGI application only; this runs inside the venv."""
    from gunicorn.app.base import BaseApplication

    class Server(BaseApplication):
        def load_config(self) -> None:
            settings = {
                "bind": f"127.0.0.1:{PORT}",
                "workers": 1,
                "threads": 32,
                "timeout": 0,
                "keepalive": 600,
                "graceful_timeout": 1,
                "loglevel": "warning",
                "control_socket_disable": True,
            }
            for name, value in settings.items():
                self.cfg.set(name, value)

        def load(self) -> Callable[..., object]:
            sys.argv[1:] = ["--config-file", str(CONF)]
            from heat.wsgi.api import application

            def app(environ: dict[str, Any], respond: Callable[..., object]) -> object:
                if environ["PATH_INFO"].startswith("/identity"):
                    return identity(environ, respond)
                identify(environ)
                return application(environ, respond)

            return app

    Server().run()


if __name__ == "__main__":
    {"up": up, "down": down, "serve-api": serve_api}[sys.argv[1]]()
