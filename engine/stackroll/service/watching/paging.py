"""Cuts a long list down to what one answer holds."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from stackroll_schemas.watching import Page

T = TypeVar("T")


def page_of(items: Sequence[T], view: Callable[[T], Any], limit: int, offset: int = 0) -> Page[Any]:
    """A list may shrink under its reader, so an offset past the end gives the last page."""
    if offset >= len(items):
        offset = max(0, len(items) - 1) // limit * limit
    shown = [view(item) for item in items[offset : offset + limit]]
    return Page(items=shown, offset=offset, limit=limit, total=len(items))
