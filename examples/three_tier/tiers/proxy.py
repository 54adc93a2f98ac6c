"""Hands requests to the applications in turn, and passes over one that is restarting."""

import json
import os
from contextlib import suppress
from http.client import HTTPException
from itertools import count

from service import get, serve

BACKENDS, turns = json.loads(os.environ["BACKENDS"]), count()


def answer(request):
    first = next(turns) % len(BACKENDS)
    for backend in BACKENDS[first:] + BACKENDS[:first]:
        with suppress(OSError, HTTPException):
            return get(backend, request.path)
    return 502, ""


serve(answer)
