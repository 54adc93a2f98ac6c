"""What producers import. It loads neither the store nor the server."""

from stackroll.client.backend import Backend
from stackroll.client.client import Client, JobFailed

__all__ = ["Backend", "Client", "JobFailed"]
