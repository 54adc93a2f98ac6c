"""The files that were submitted with a template."""

import posixpath
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import urljoin

from stackroll.errors import suggest
from stackroll.template.document import Place, TemplateError


def beside(origin: str, name: str) -> str:
    """What a name means in the file `origin`. Either may be a path or a URL."""
    if "://" in origin or "://" in name:
        with suppress(ValueError):
            return urljoin(origin, name)
    return posixpath.normpath(posixpath.join(posixpath.dirname(origin), name))


class Files:
    def __init__(self, texts: Mapping[str, str]) -> None:
        self._texts = texts

    def locate(self, name: str, origin: str) -> str | None:
        """A name is relative to the file that uses it or else, as Heat's clients send it, a key itself."""
        return next((key for key in (beside(origin, name), name) if key in self._texts), None)

    def find(self, name: str, place: Place) -> str:
        if (key := self.locate(name, place.document.name)) is None:
            raise self.not_found(name, place)
        return key

    def not_found(self, name: str, place: Place) -> TemplateError:
        remote = name.startswith(("http://", "https://"))
        hint = "nothing is downloaded: submit it with the template" if remote else suggest(name, self._texts)
        return TemplateError(f"the file {name!r} was not found", place, hint)

    def text(self, key: str) -> str:
        return self._texts[key]
