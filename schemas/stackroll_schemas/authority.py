"""Whose OpenStack credentials a stack acts with, and where."""

from typing import Any

from pydantic import Field

from stackroll_schemas.base import Model
from stackroll_schemas.values import Secret, reveal


class Authority(Model):
    """Names credentials and holds none: a trust's id is of use only with its trustee's password."""

    cloud: str
    """The id of the identity service in its own catalog, which outlasts a change of address."""
    auth_url: str
    region: str | None = None
    project_id: str
    project_name: str
    user_id: str
    user_name: str
    roles: list[str] = []
    trust_id: Any = Field(default=None, repr=False)
    """Without one, the worker lends its own credentials. It is a `Secret` everywhere but on the wire."""
    keeps_trust: bool = False
    """In a job: the stack has a trust from this user already, so no other was made."""

    @property
    def where(self) -> str:
        region = f" in {self.region}" if self.region else ""
        return f"the project {self.project_name!r} ({self.project_id}) of {self.auth_url}{region}"

    def is_where(self, other: "Authority") -> bool:
        return (self.cloud, self.region, self.project_id) == (other.cloud, other.region, other.project_id)

    def is_same_user(self, other: "Authority") -> bool:
        """With the same rights."""
        return self.is_where(other) and (self.user_id, self.roles) == (other.user_id, other.roles)

    def revealed(self) -> "Authority":
        return self.model_copy(update={"trust_id": reveal(self.trust_id)}) if self.trust_id else self

    def with_trust(self, trust_id: str | None) -> "Authority":
        return self.model_copy(update={"trust_id": Secret(trust_id) if trust_id else None})
