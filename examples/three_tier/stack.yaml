heat_template_version: 2027-01-01
description: A database, an application and a proxy. An environment says which servers run them.

parameters:
  release: {type: string, default: v1}
  size: {type: number, default: 1, description: "One server, or a group of this many."}
  listen: {type: string, default: 0.0.0.0}

conditions:
  alone: {equals: [{get_param: size}, 1]}

resources:
  password: {type: OS::Heat::RandomString}
  server:
    type: Fleet::Server
    condition: alone
    properties: {flavor: small}
  cluster:
    type: OS::Heat::ResourceGroup
    condition: {not: alone}
    properties:
      count: {get_param: size}
      resource_def: {type: Fleet::Server, properties: {flavor: small}}

components:
  database:
    tool: ansible
    config: {get_file: database.yaml}
    delete: {get_file: database_removal.yaml}
    stateful: true
    inputs:
      program: {get_file: tiers/database.py}
      library: {get_file: tiers/service.py}
      LISTEN: {get_param: listen}
      PASSWORD: {get_attr: [password, value]}
    outputs: [listening_on]

  app:
    config: {get_file: install.sh}
    delete: {get_file: remove.sh}
    ready: python3 three_tier/app/service.py "$port"
    repeatable: true
    inputs:
      tier: app
      program: {get_file: tiers/app.py}
      library: {get_file: tiers/service.py}
      LISTEN: {get_param: listen}
      RELEASE: {get_param: release}
      PASSWORD: {get_attr: [password, value]}
      DATABASE:
        list_join:
          - ":"
          - [{get_attr: [database, resource.0.server, address]}, {get_attr: [database, resource.0.listening_on]}]
    outputs: [port]

  proxy:
    config: {get_file: install.sh}
    delete: {get_file: remove.sh}
    ready: python3 three_tier/proxy/service.py "$port"
    repeatable: true
    inputs:
      tier: proxy
      program: {get_file: tiers/proxy.py}
      library: {get_file: tiers/service.py}
      LISTEN: {get_param: listen}
      BACKENDS: {map: ["$1:$2", {get_attr: [app, server, address]}, {get_attr: [app, port]}]}
    outputs: [port]

outputs:
  urls: {value: {map: ["http://$1:$2/", {get_attr: [proxy, server, address]}, {get_attr: [proxy, port]}]}}
