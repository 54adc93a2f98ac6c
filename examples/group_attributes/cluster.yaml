heat_template_version: 2027-01-01
description: What a cluster's services need to know of each other, built from two groups of any size.

parameters:
  controllers:
    type: number
    default: 3
    constraints: [{range: {min: 1, max: 10}}]
  computes:
    type: number
    default: 2
    constraints: [{range: {min: 0, max: 10}}]

resources:
  controller:
    type: OS::Heat::ResourceGroup
    properties:
      count: {get_param: controllers}
      resource_def:
        type: node.yaml
        properties: {name: controller-%index%, address: 192.0.2.1%index%}
  compute:
    type: OS::Heat::ResourceGroup
    properties:
      count: {get_param: computes}
      resource_def:
        type: node.yaml
        properties: {name: compute-%index%, address: 192.0.2.2%index%}

outputs:
  broker_nodes:
    description: The message broker's nodes, as a comma list.
    value: {list_join: [",", {map: [rabbit@$1, {get_attr: [controller, name]}]}]}

  bootstrap_node:
    description: The first controller, which does what must be done only once.
    value:
      name: {get_attr: [controller, resource.0.name]}
      address: {get_attr: [controller, resource.0, networks, ctlplane, 0]}

  addresses:
    description: Of every node.
    value:
      concat_list:
        - {get_attr: [controller, networks, ctlplane, 0]}
        - {get_attr: [compute, networks, ctlplane, 0]}

  haproxy_backends:
    value:
      map:
        - {ip: $1, name: $2}
        - {get_attr: [controller, networks, ctlplane, 0]}
        - {get_attr: [controller, name]}

  hosts:
    description: The lines for /etc/hosts.
    value:
      list_join:
        - "\n"
        - map:
            - $1 $2 $2.cluster.example
            - concat_list:
                - {get_attr: [controller, networks, ctlplane, 0]}
                - {get_attr: [compute, networks, ctlplane, 0]}
            - concat_list:
                - {get_attr: [controller, name]}
                - {get_attr: [compute, name]}

  ring_devices:
    description: An object store's devices, with one of another machine first.
    value:
      concat_list:
        - ["r1z1-192.0.2.1:6000/d1"]
        - map: ["r1z1-$1:6000/d1", {get_attr: [compute, networks, ctlplane, 0]}]
