parameters:
  size: 5

hosting:
  database: {servers: cluster, once: true}
  app: cluster
  proxy: cluster

policies:
  apart: {type: placement, targets: [cluster], spread: {by: host}}
  upgrade:
    type: rollout
    targets: [cluster]
    steps: [1, 2]
    min_in_service: 3
    gates:
      smoke: {when: after_batch, run: [python3, -I, -c, {get_file: smoke_test.py}], timeout: 2m}
      sign_off: {when: after_batch, batches: [1], timeout: 1h}
