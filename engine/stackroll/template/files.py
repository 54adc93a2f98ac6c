"""The files that were submitted with a template."""

import posixpath
from collections.abc import Mapping

from stackroll.errors import suggest
from stackroll.template.document import Place, TemplateError


class Files:
    def __init__(self, texts: Mapping[str, str]) -> None:
        self._texts = texts

    def locate(self, name: str, beside: str) -> str | None:
        """A name is relative to the file that uses it or else, as Heat's clients send it, a key itself."""
        relative = posixpath.normpath(posixpath.join(posixpath.dirname(beside), name))
        return next((key for key in (relative, name) if key in self._texts), None)

    def find(self, name: str, place: Place) -> str:
        key = self.locate(name, place.document.name)
        if key is None:
            raise TemplateError(f"the file {name!r} was not found", place, suggest(name, self._texts))
        return key

    def text(self, key: str) -> str:
        return self._texts[key]
