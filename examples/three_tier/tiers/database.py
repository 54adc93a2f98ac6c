"""Counts visits, for those who know the password."""

import sqlite3
from contextlib import closing
from hmac import compare_digest

from service import HERE, serve


def answer(request):
    if not compare_digest(request.headers.get("Password", "").encode(), (HERE / "password").read_bytes()):
        return 403, ""
    with closing(sqlite3.connect(HERE / "visits.db", timeout=30, isolation_level=None)) as database:
        database.execute("CREATE TABLE IF NOT EXISTS visits (number INTEGER PRIMARY KEY)")
        return 200, str(database.execute("INSERT INTO visits DEFAULT VALUES").lastrowid)


serve(answer)
