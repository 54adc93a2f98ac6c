"""Octavia's own API and worker in one process, with its no-op drivers. It runs in a venv that has Octavia.

usage: serve.py --config-file FILE
"""

import sys
from socketserver import ThreadingMixIn
from wsgiref.simple_server import WSGIServer, make_server

from oslo_config import cfg

from octavia.api.app import setup_app
from octavia.common import utils
from octavia.controller.queue.v2.consumer import ConsumerService
from octavia.network.drivers.neutron.allowed_address_pairs import AllowedAddressPairsDriver
from octavia.network.drivers.noop_driver.driver import NoopNetworkDriver


class RealAddresses(NoopNetworkDriver):
    """Plugs nothing, but gives a balancer a real port, which holds an address and can have a floating IP."""

    def __init__(self):
        super().__init__()
        real = AllowedAddressPairsDriver()
        for name in ("allocate_vip", "deallocate_vip", "get_subnet", "get_network_ip_availability"):
            setattr(self, name, getattr(real, name))


class Server(ThreadingMixIn, WSGIServer):
    request_queue_size = 100


if __name__ == "__main__":
    utils.get_network_driver = RealAddresses
    app = setup_app(argv=sys.argv)
    ConsumerService(0, cfg.CONF).run()
    make_server("127.0.0.1", cfg.CONF.api_settings.bind_port, app, Server).serve_forever()
