"""Projects for tests, seen through openstacksdk and so not through the client that is under test."""

import json
import secrets
from contextlib import contextmanager, suppress

import openstack
from openstack.exceptions import raise_from_response

from tests.support.waiting import wait_until

LISTS = {  # In an order in which they can be deleted.
    "servers": ("compute", "/servers"),
    "server_groups": ("compute", "/os-server-groups"),
    "snapshots": ("block_storage", "/snapshots"),
    "volumes": ("block_storage", "/volumes"),
    "floatingips": ("network", "/floatingips"),
    "trunks": ("network", "/trunks"),
    "ports": ("network", "/ports"),
    "routers": ("network", "/routers"),
    "subnets": ("network", "/subnets"),
    "networks": ("network", "/networks"),
    "security_groups": ("network", "/security-groups"),
    "policies": ("network", "/qos/policies"),
}


class Api:
    """One user's raw calls, such as `api("PUT", "network", f"/ports/{id}", port={...})`."""

    def __init__(self, connection):
        self.sdk = connection

    def __call__(self, method, service, path, **body):
        versions = {"compute": {"microversion": "2.74"}}.get(service, {})
        response = getattr(self.sdk, service).request(path, method, json=body or None, **versions)
        raise_from_response(response)
        return response.json() if response.content else None


class Project:
    def __init__(self, site, record):
        self.id, self.name, self.admin = record.id, record.name, site.admin
        self.config = site.config_in(record.id)
        self.api = Api(openstack.connect(load_yaml_config=False, load_envvars=False, **self.config))

    def environment(self, folder):
        path = folder / "clouds.yaml"
        path.write_text(json.dumps({"clouds": {"test": self.config}}))
        return {"OS_CLIENT_CONFIG_FILE": str(path), "OS_CLOUD": "test"}

    def list(self, kind):
        """The project's own objects of one of the kinds in LISTS."""
        service, path = LISTS[kind]
        if service == "network":
            path += f"?project_id={self.id}"
        elif kind != "server_groups":
            path += "/detail"
        return self.api("GET", service, path)[kind]

    def one(self, kind):
        (only,) = self.list(kind)
        return only

    @contextmanager
    def network(self, name, cidr="10.0.0.0/24"):
        """With a subnet of the same name. Neutron deletes neither while a port is left on them."""
        network = self.api("POST", "network", "/networks", network={"name": name})["network"]
        subnet = {"name": name, "network_id": network["id"], "cidr": cidr, "ip_version": 4}
        self.api("POST", "network", "/subnets", subnet=subnet)
        yield network["id"]
        self.api("DELETE", "network", f"/networks/{network['id']}")

    def leftovers(self):
        """Neutron makes a project's default security group by itself."""
        found = ((kind, item) for kind in LISTS for item in self.list(kind))
        return [
            (kind, item) for kind, item in found if (kind, item.get("name")) != ("security_groups", "default")
        ]

    def clear(self, leftovers):
        for kind, item in leftovers:
            service, path = LISTS[kind]
            with suppress(openstack.exceptions.SDKException):
                if "router_interface" in item.get("device_owner", ""):
                    self.api(
                        "PUT",
                        service,
                        f"/routers/{item['device_id']}/remove_router_interface",
                        port_id=item["id"],
                    )
                self.api("DELETE", service, f"{path}/{item['id']}")
                if service != "network":
                    wait_until(lambda kind=kind, item=item: item["id"] not in str(self.list(kind)))
        for group in self.list("security_groups"):
            with suppress(openstack.exceptions.SDKException):
                self.admin("DELETE", "network", f"/security-groups/{group['id']}")


class Site:
    """The cloud, and a user of the tests' own."""

    def __init__(self, name):
        self.admin = Api(openstack.connect(cloud=name))
        self._identity, self._password = self.admin.sdk.identity, secrets.token_hex(16)

    def __enter__(self):
        self.user = self._identity.create_user(name=_new_name(), password=self._password)
        return self

    def __exit__(self, *_):
        self._identity.delete_user(self.user)

    def config_in(self, project_id):
        own = self.admin.sdk.config
        auth = {"user_id": self.user.id, "password": self._password, "project_id": project_id}
        shared = {key: own.config[key] for key in ("region_name", "cacert") if own.config.get(key)}
        return {"auth": {"auth_url": own.auth["auth_url"], **auth}, **shared}

    @contextmanager
    def project(self, role="member"):
        record = self._identity.create_project(name=_new_name())
        self._identity.assign_project_role_to_user(record, self.user, self._identity.find_role(role))
        project = Project(self, record)
        try:
            yield project
        finally:
            leftovers = project.leftovers()
            project.clear(leftovers)
            self._identity.delete_project(record)
        assert not leftovers, f"left in the cloud: {[(kind, item.get('name')) for kind, item in leftovers]}"


def _new_name():
    return f"stackroll-test-{secrets.token_hex(6)}"
