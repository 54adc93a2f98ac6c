heat_template_version: 2027-01-01
description: Two groups of web servers behind HAProxy, rolled as one pool. See README.md.

parameters:
  release: {type: string, description: "`broken` fails its smoke test, and `broken-green` only in that group."}
  folder: {type: string, description: An existing folder for HAProxy's configuration and socket.}
  port: {type: number, default: 8080}
  python: {type: string, default: python3}

resources:
  blue:
    type: OS::Heat::ResourceGroup
    properties:
      count: 3
      resource_def:
        type: Local::Process
        properties: &server
          command: [{get_param: python}, -I, -S, -c, {get_file: server.py}]
          env: {GROUP: blue, INDEX: "%index%", RELEASE: {get_param: release}}
          ready: {http: /}

  green:
    type: OS::Heat::ResourceGroup
    properties:
      count: 3
      resource_def:
        type: Local::Process
        properties:
          <<: *server
          env: {GROUP: green, INDEX: "%index%", RELEASE: {get_param: release}}

  # During a rollout a group's attributes list only the members in service, so this follows each batch.
  servers:
    type: OS::Heat::Value
    properties:
      value:
        list_join:
          - "\n  "
          - map:
              - server web-$1 $2
              - concat_list: [{get_attr: [blue, port]}, {get_attr: [green, port]}]
              - concat_list: [{get_attr: [blue, address]}, {get_attr: [green, address]}]

  config:
    type: Local::File
    properties:
      path: {list_join: [/, [{get_param: folder}, haproxy.cfg]]}
      content:
        str_replace:
          template: {get_file: haproxy.cfg.in}
          params: {"@PORT@": {get_param: port}, "@SERVERS@": {get_attr: [servers, value]}}

  haproxy:
    type: Local::Process
    depends_on: config
    properties:
      command: PATH=$PATH:/usr/sbin exec haproxy -W -S unix@master.sock,mode,600 -f haproxy.cfg
      cwd: {get_param: folder}
      port: {get_param: port}
      ready: {http: /}

  # It ends when HAProxy has finished the requests of the old list. Only then does a batch go on.
  reload:
    type: Local::Command
    depends_on: [config, haproxy]
    properties:
      create: "true"
      update: exec "$PYTHON" -I -S -c "$RELOAD"
      env:
        PYTHON: {get_param: python}
        RELOAD: {get_file: reload.py}
        SERVERS: {get_attr: [servers, value]}
      cwd: {get_param: folder}
      repeatable: true

policies:
  web_rollout:
    type: rollout
    targets: [blue, green]
    steps: [1, 50%]
    min_in_service: 4
    gates:
      smoke:
        when: after_batch
        run: [{get_param: python}, -I, -S, -c, {get_file: smoke_test.py}]
        timeout: 1m

outputs:
  url: {value: {get_attr: [haproxy, url]}}
