"""Octavia's types, and the module of each."""

MODULES = {
    "OS::Octavia::HealthMonitor": "health_monitor",
    "OS::Octavia::Listener": "listener",
    "OS::Octavia::LoadBalancer": "load_balancer",
    "OS::Octavia::Pool": "pools",
    "OS::Octavia::PoolMember": "pools",
}
