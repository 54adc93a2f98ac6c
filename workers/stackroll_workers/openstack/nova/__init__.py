"""Nova's types, and the module of each."""

MODULES = {
    "OS::Nova::ServerGroup": "server_group",
}
