heat_template_version: 2027-01-01
description: Stands in for a server. Its outputs are named as the attributes of OS::Nova::Server.

parameters:
  name: {type: string}
  address:
    type: string
    constraints: [{custom_constraint: ip_addr}]

outputs:
  name:
    value: {get_param: name}
  networks:
    value: {ctlplane: [{get_param: address}]}
