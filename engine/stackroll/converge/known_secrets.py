"""Every secret of a stack. A script can find and print any of them, whatever it was given."""

from collections.abc import Iterable, Iterator, Mapping

from stackroll.converge.masking import Masker, SecretIndex
from stackroll.converge.state import Resource
from stackroll_schemas.values import HAS_SECRET, Secret, Value, leaves, marks, reveal, secret_texts

HISTORY = "secret_history"
"""A row remembers the texts of its hidden parameters, or of the copies that it replaced, newest first."""
_GENERATIONS = 4
_SHORTEST_DERIVED = 8
"""Less is more likely a public word that went through a function beside a secret."""


class KnownSecrets:
    """Reads the rows when it is first asked, and after that only those that have changed."""

    def __init__(self, rows: Mapping[int, Resource]) -> None:
        self._index = SecretIndex(short_as_words=True)
        self._rows = rows
        self.unread: dict[int, Resource] | None = None
        self.removed: list[Resource] = []
        """Rows with secrets that have gone since. The operation's other scripts may still print those."""

    def masker(self, own: Value = None) -> Masker:
        """`own` is what the author of the text was given, which is masked however short it is.

        A masker only reads, so it can be used while the stack's next turn runs in a thread.
        """
        for row in (*self.removed, *(self._rows if self.unread is None else self.unread).values()):
            values = [row.properties, row.aimed_at, row.metadata, row.remembered(HISTORY)]
            values += [] if row.kind == "group" else [row.attributes]  # Those only repeat its members'.
            if marks(values) & HAS_SECRET:
                self._index.add(_telling_texts(values))
        self.unread, self.removed = {}, []
        given = SecretIndex(secret_texts(own)) if marks(own) & HAS_SECRET else None
        return Masker([index for index in (self._index, given) if index])

    def masker_for(self, resource: Resource) -> Masker:
        return self.masker([resource.properties, resource.aimed_at, resource.metadata])


def keep_in_history(row: Resource, values: Iterable[Value], earlier: Iterable[Value] = ()) -> bool:
    """A secret stays in files and logs after its rotation. Gives whether the row has changed.

    `earlier` is what came before these values, for a row that has no history yet.
    """
    if not (latest := _texts(values)):
        return False
    history = reveal(row.remembered(HISTORY, []))
    if history[:1] == [latest]:
        return False
    older = (old for old in history or [_texts(earlier)] if old and old != latest)
    row.remember(**{HISTORY: Secret([latest, *older][:_GENERATIONS])})
    return True


def _texts(values: Iterable[Value]) -> list[str]:
    return sorted(secret_texts([Secret(leaf.value) for leaf in leaves(list(values)) if type(leaf) is Secret]))


def _telling_texts(values: list[Value]) -> Iterator[str]:
    for leaf in leaves(values):
        if type(leaf) is not Secret:
            continue
        if not leaf.origins:  # A hidden parameter or a generated secret itself.
            yield from secret_texts(leaf)
            continue
        texts, value = set(leaf.origins), leaf.value
        # Such as a digest. In a text that quotes its secret, it is enough to mask that.
        if type(value) is str and not any(origin in value for origin in leaf.origins):
            texts |= secret_texts(Secret(value))
        yield from (text for text in texts if len(text) >= _SHORTEST_DERIVED)
