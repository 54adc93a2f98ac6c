"""Nova's types, and the module of each."""

MODULES = {
    "OS::Nova::Flavor": "flavor",
    "OS::Nova::KeyPair": "key_pair",
    "OS::Nova::Server": "server",
    "OS::Nova::ServerGroup": "server_group",
}
