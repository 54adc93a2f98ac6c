"""Keystone users, and a server that takes their tokens."""

import secrets
from contextlib import suppress

import openstack

from stackroll.client import Client
from tests.cloud.projects import Api


class Person:
    def __init__(self, site, project_id, *roles):
        self._identity, self.project_id = site.admin.sdk.identity, project_id
        self.name, self._password = f"stackroll-test-{secrets.token_hex(6)}", secrets.token_hex(16)
        user = self._identity.create_user(name=self.name, password=self._password)
        self.id = user.id
        for role in roles:
            self._identity.assign_project_role_to_user(project_id, self.id, self._identity.find_role(role))
        self.config = site.config_in(project_id)
        del self.config["auth"]["user_id"]
        self.config["auth"] |= {
            "username": self.name,
            "user_domain_id": user.domain_id,
            "password": self._password,
        }
        self.api = Api(openstack.connect(load_yaml_config=False, load_envvars=False, **self.config))

    @property
    def token(self):
        return self.api.sdk.session.get_token()

    @property
    def environment(self):
        given = self.config["auth"] | {key: self.config[key] for key in self.config.keys() - {"auth"}}
        return {f"OS_{key.upper()}": value for key, value in given.items()}

    def client(self, url):
        return Client(url, self.token, patience=10)

    def trusts(self):
        """The ids of those that it has given."""
        listed = self.api("GET", "identity", f"/OS-TRUST/trusts?trustor_user_id={self.id}")["trusts"]
        return [trust["id"] for trust in listed]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with suppress(openstack.exceptions.NotFoundException):
            self._identity.delete_user(self.id)


def act_as(stackroll, environment):
    """Commands get these OS_* variables, and no others."""
    others = {name: value for name, value in stackroll.env.items() if not name.startswith("OS_")}
    stackroll.env = others | environment
