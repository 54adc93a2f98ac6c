heat_template_version: 2027-01-01
parameters:
  file: {type: string}
resources:
  db: {type: Example::HostsEntry, properties: {file: {get_param: file}, address: 192.0.2.1, name: db}}
  web: {type: Example::HostsEntry, properties: {file: {get_param: file}, address: 192.0.2.2, name: web}}
outputs:
  db: {value: {get_attr: [db, line]}}
