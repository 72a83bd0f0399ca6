"""The old place of ``read_rows``, until its last two callers import it from the new one."""

from heads._support.tables import read_rows

__all__ = ["read_rows"]
