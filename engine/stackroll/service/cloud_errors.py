"""What a cloud's refusal means to someone who has asked us for something."""

from collections.abc import Iterator
from contextlib import contextmanager

from stackroll.errors import Refused, Unavailable
from stackroll_workers.resource_type import PermanentError, TemporaryError


class CloudUnavailable(Unavailable):
    """It is a service of OpenStack that cannot be reached."""


@contextmanager
def asking_the_cloud() -> Iterator[None]:
    try:
        yield
    except PermanentError as error:
        raise Refused(str(error), "forbidden") from None
    except TemporaryError as error:
        raise CloudUnavailable(str(error)) from None
