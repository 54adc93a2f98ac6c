"""Generated credentials."""

import secrets
import string
from collections.abc import Mapping, Set
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from stackroll_workers.resource_type import Change, Context, Done, Managed, PropertyModel, Text

_CLASSES = {
    "lettersdigits": string.ascii_letters + string.digits,
    "letters": string.ascii_letters,
    "lowercase": string.ascii_lowercase,
    "uppercase": string.ascii_uppercase,
    "digits": string.digits,
    "hexdigits": string.digits + "ABCDEF",
    "octdigits": string.octdigits,
}


class CharacterClass(PropertyModel):
    name: Literal[
        "lettersdigits", "letters", "lowercase", "uppercase", "digits", "hexdigits", "octdigits"
    ] = Field(default="lettersdigits", alias="class")
    min: int = Field(default=1, ge=1, le=512)


class CharacterSequence(PropertyModel):
    sequence: Text = Field(min_length=1)
    min: int = Field(default=1, ge=1, le=512)


class RandomStringProperties(PropertyModel):
    length: int = Field(default=32, ge=1, le=512)
    character_classes: list[CharacterClass] | None = None
    """Named sets of characters, each with the least number to take from it."""
    character_sequences: list[CharacterSequence] | None = None
    """Your own sets of characters, likewise."""
    salt: Text | None = None
    """Change it to get a new string."""

    def alphabets(self) -> list[tuple[str, int]]:
        named = [(_CLASSES[entry.name], entry.min) for entry in self.character_classes or ()]
        spelled = [(entry.sequence, entry.min) for entry in self.character_sequences or ()]
        return named + spelled or [(_CLASSES["lettersdigits"], 0)]

    @model_validator(mode="after")
    def _minimums_fit(self) -> Self:
        if (needed := sum(least for _, least in self.alphabets())) > self.length:
            raise ValueError(f"length is {self.length}, but the minimums add up to {needed}")
        return self


class RandomString(Managed[RandomStringProperties]):
    """A secret string that stays the same until a property changes."""

    name = "OS::Heat::RandomString"
    Properties = RandomStringProperties
    attributes = {"value": "The string."}
    secret_attributes = frozenset({"value"})
    reference_attribute = "value"
    kept_for_rollback = True
    claimed = False  # Only the first result is ever stored.

    @classmethod
    def change(cls, new: Mapping[str, Any], changed: Set[str]) -> Change:
        return Change.REPLACE

    async def create(self, ctx: Context, want: RandomStringProperties) -> Done:
        alphabets = want.alphabets()
        everything = sorted({character for alphabet, _ in alphabets for character in alphabet})
        chosen = [secrets.choice(alphabet) for alphabet, least in alphabets for _ in range(least)]
        chosen += [secrets.choice(everything) for _ in range(want.length - len(chosen))]
        secrets.SystemRandom().shuffle(chosen)
        return Done(ctx.key, {"value": "".join(chosen)})
