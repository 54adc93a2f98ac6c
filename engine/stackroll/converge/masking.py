"""Finds secrets in text, in a time that depends on the text and not on how many secrets there are."""

from bisect import bisect_left, insort
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from stackroll_schemas.values import MASK, Secret, Value, written_forms
from stackroll_workers.output import CUT

_WIDE, _NARROW = 8, 4
_FEW_ANCHORS = 100
"""A search for each of these is quicker than one walk through the text."""

_Span = tuple[int, int]


class SecretIndex:
    """Each secret is filed under a few of its characters, its anchor, and under its end."""

    def __init__(self, secrets: Iterable[str] = (), *, short_as_words: bool = False) -> None:
        """With `short_as_words`, a secret of up to three characters does not count inside a longer word."""
        self._short_as_words = short_as_words
        self._secrets: set[str] = set()
        self._widths: frozenset[int] = frozenset()
        self._anchors: dict[str, list[tuple[int, str]]] = {}
        self._endings: dict[str, list[str]] = {}
        """The secrets are written backwards here, and sorted."""
        self._longest = 0
        self.add(secrets)

    def __bool__(self) -> bool:
        return bool(self._secrets)

    def add(self, secrets: Iterable[str]) -> None:
        new = set(secrets) - self._secrets
        self._secrets |= new
        for form in written_forms(new):
            width = _WIDE if len(form) >= _WIDE else min(len(form), _NARROW)
            # One that is free, or secrets that begin alike, as private keys do, would be tried one by one.
            free = (at for at in range(len(form) - width + 1) if form[at : at + width] not in self._anchors)
            offset = next(free, 0)
            self._anchors.setdefault(form[offset : offset + width], []).append((offset, form))
            backwards = form[::-1]
            for length in range(1, min(len(form), _NARROW + 1)):
                insort(self._endings.setdefault(form[-length:], []), backwards)
            self._widths, self._longest = self._widths | {width}, max(self._longest, len(form))

    def whole(self, text: str) -> Iterator[_Span]:
        for at, anchor in self._anchors_in(text):
            for offset, form in self._anchors[anchor]:
                start, end = at - offset, at - offset + len(form)
                if start >= 0 and text.startswith(form, start) and self._counts(text, start, end):
                    yield start, end

    def halved(self, text: str) -> Iterator[_Span]:
        """What follows a cut, if it could be the end of a secret."""
        for start, limit in pairwise([*(cut.end() for cut in CUT.finditer(text)), len(text)]):
            for end in range(min(limit, start + self._longest), start, -1):
                forms = self._endings.get(text[max(start, end - _NARROW) : end])
                if forms and _one_begins_with(forms, text[start:end][::-1]):
                    yield start, end
                    break

    def _anchors_in(self, text: str) -> Iterator[tuple[int, str]]:
        anchors = self._anchors
        if len(anchors) <= _FEW_ANCHORS:
            for anchor in list(anchors):
                at = -1
                while (at := text.find(anchor, at + 1)) >= 0:
                    yield at, anchor
            return
        for width in self._widths:
            for at in [at for at in range(len(text) - width + 1) if text[at : at + width] in anchors]:
                yield at, text[at : at + width]

    def _counts(self, text: str, start: int, end: int) -> bool:
        if end - start >= _NARROW or not self._short_as_words:
            return True
        return not any(0 < at < len(text) and text[at - 1 : at + 1].isalnum() for at in (start, end))


class Masker(NamedTuple):
    indexes: Sequence[SecretIndex]

    def mask(self, text: str) -> str:
        return _masked(text, [*self._whole(text), *self._halved(text)])

    def conceal(self, value: Value) -> Value:
        """Mark as secret each part of a value that repeats one of the secrets."""
        if type(value) is list:
            return list(map(self.conceal, value))
        if type(value) is dict and not any(map(self._whole, value)):
            return {key: self.conceal(item) for key, item in value.items()}
        if isinstance(value, dict | str | int | float) and (found := self._whole(text := str(value))):
            return Secret(value, (text[start:end] for start, end in found))
        return value

    def conceal_output(self, value: Value) -> Value:
        """Also masks what a cut has left of a secret."""
        value = self.conceal(value)
        return _masked(value, self._halved(value)) if type(value) is str and CUT.match(value) else value

    def _whole(self, text: str) -> list[_Span]:
        return [span for index in self.indexes for span in index.whole(text)]

    def _halved(self, text: str) -> list[_Span]:
        return [span for index in self.indexes for span in index.halved(text)]


def _one_begins_with(in_order: list[str], start: str) -> bool:
    at = bisect_left(in_order, start)
    return at < len(in_order) and in_order[at].startswith(start)


def _masked(text: str, spans: list[_Span]) -> str:
    """Secrets that overlap share a mask. Masked in turn, one would break up the other and leave its rest."""
    parts, done = list[str](), 0
    for start, end in sorted(spans):
        if start > done or not parts:
            parts += [text[done:start], MASK]
        done = max(done, end)
    return "".join([*parts, text[done:]])
