"""OpenStack's types. This names them without importing them: a class is called as its type's name ends."""

from stackroll_workers.openstack import cinder, neutron, nova, octavia

MODULES = {
    name: f"{family.__name__}.{module}"
    for family in (cinder, neutron, nova, octavia)
    for name, module in family.MODULES.items()
}
