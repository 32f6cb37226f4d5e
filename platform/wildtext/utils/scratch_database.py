"""Disk-backed tables, for sorts and joins whose memory must not grow with the input."""

import sqlite3

_CACHE_KIB = 8 * 1024


def open_scratch_database() -> sqlite3.Connection:
    """Return an empty SQLite database that is deleted when it is closed or the process dies.

    It spills to `TMPDIR`, or else to /var/tmp. Threads may use it one at a time.
    """
    database = sqlite3.connect("", check_same_thread=False)
    database.executescript(f"PRAGMA journal_mode = OFF; PRAGMA cache_size = -{_CACHE_KIB};")
    return database
