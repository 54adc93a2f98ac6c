import pytest

from stackroll.errors import Refused
from stackroll.service.keystone_callers import role_of


def role(*names, project="p", **facts):
    return role_of(
        {"project": {"id": project}, "roles": [{"name": name} for name in names], **facts}, ["ops"]
    )


def test_only_the_admin_of_a_named_project_is_ours():
    assert (role("admin"), role("admin", is_admin_project=False)) == ("member", "member")
    assert (role("Admin", project="ops"), role("admin", is_admin_project=True)) == ("admin", "admin")
    assert (role("member", project="ops"), role("member", is_admin_project=True)) == ("member", "member")


def test_the_highest_role_counts():
    assert (role("reader", "_member_"), role("reader", "stackroll_approver")) == ("member", "approver")
    assert role("reader", "unknown") == "reader"


@pytest.mark.parametrize("names", [(), ("service",), ("member", "heat_stack_user")])
def test_others_are_refused(names):
    with pytest.raises(Refused):
        role(*names)
