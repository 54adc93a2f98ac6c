heat_template_version: 2027-01-01
description: A fleet of web servers, rolled through a smoke test with a canary first.

parameters:
  release: {type: string}
  python: {type: string}
  server: {type: string, description: The path of the server's program.}
  smoke_test: {type: string, description: The URL of the hook.}

resources:
  web:
    type: OS::Heat::ResourceGroup
    properties:
      count: 5
      resource_def:
        type: Local::Process
        properties:
          command: [{get_param: python}, -I, -S, {get_param: server}]
          env: {RELEASE: {get_param: release}}
          ready: {http: /alive}

policies:
  web_rollout:
    type: rollout
    targets: [web]
    steps: [1, 40%]
    min_in_service: 60%
    gates:
      smoke: {when: after_batch, url: {get_param: smoke_test}, timeout: 10s}

outputs:
  urls: {value: {get_attr: [web, url]}}
