heat_template_version: 2027-01-01
description: Two servers on different racks. It names no rack and no host.

resources:
  primary: {type: Fleet::Server, properties: {flavor: fast}}
  standby: {type: Fleet::Server, properties: {flavor: fast}}

policies:
  apart:
    type: placement
    targets: [primary, standby]
    spread: {by: rack}

outputs:
  hosts: {value: [{get_attr: [primary, host]}, {get_attr: [standby, host]}]}
  racks: {value: [{get_attr: [primary, topology, rack]}, {get_attr: [standby, topology, rack]}]}
