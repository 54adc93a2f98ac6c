"""Every secret of a stack. A script can find and print any of them, whatever it was given."""

from collections.abc import Collection, Iterator, Mapping

from stackroll.converge.masking import Masker, SecretIndex
from stackroll.converge.state import Resource
from stackroll_schemas.values import HAS_SECRET, Secret, Value, leaves, marks, reveal, secret_texts

HISTORY = "past_secrets"
"""By name, the texts of a row's hidden parameters, or of the copies that it replaced, newest first."""
_GENERATIONS = 4
_SHORTEST_DERIVED = 8
"""Less is more likely a public word that went through a function beside a secret."""
_SHORTEST_PIECE = 4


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


def keep_in_history(
    row: Resource, values: Mapping[str, Value], earlier: Value = None, public: Collection[str] = ()
) -> bool:
    """A secret stays in files and logs after its rotation. Gives whether the row has changed.

    `earlier` has what came before, for a name with no history yet. The `public` names hide nothing any more.
    """
    before = reveal(row.remembered(HISTORY, {}))
    history = {name: kept for name, kept in before.items() if name not in public}
    for name, value in values.items():
        if latest := _texts(value):
            older = history.get(name) or [_texts((earlier or {}).get(name))]
            history[name] = [latest, *(old for old in older if old and old != latest)][:_GENERATIONS]
    if history == before:
        return False
    row.remember(**{HISTORY: Secret(history)})
    return True


def _texts(value: Value) -> list[str]:
    return sorted(secret_texts([Secret(leaf.value) for leaf in leaves(value) if type(leaf) is Secret]))


def _telling_texts(values: list[Value]) -> Iterator[str]:
    for leaf in leaves(values):
        if type(leaf) is not Secret:
            continue
        if not leaf.origins:  # A hidden parameter or a generated secret itself.
            yield from secret_texts(leaf)
            continue
        texts, value = set(leaf.origins), leaf.value
        parts, source = secret_texts(Secret(value)) - texts, "\0".join(texts)
        # As the password that is split off `user:password`.
        yield from (part for part in parts if len(part) >= _SHORTEST_PIECE and part in source)
        # Such as a digest. In a text that quotes its secret, it is enough to mask that.
        if type(value) is str and not any(origin in value for origin in leaf.origins):
            texts |= parts
        yield from (text for text in texts if len(text) >= _SHORTEST_DERIVED)
