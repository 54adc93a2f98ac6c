"""Generated credentials."""

import secrets
import string
from collections.abc import Mapping, Set
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from stackroll_workers.property_types import Integer, String
from stackroll_workers.resource_type import Change, Context, Done, Managed, PropertyModel

_CLASSES = {
    "lettersdigits": string.ascii_letters + string.digits,
    "letters": string.ascii_letters,
    "lowercase": string.ascii_lowercase,
    "uppercase": string.ascii_uppercase,
    "digits": string.digits,
    "hexdigits": string.digits + "ABCDEF",
    "octdigits": string.octdigits,
}


ClassName = Literal["lettersdigits", "letters", "lowercase", "uppercase", "digits", "hexdigits", "octdigits"]


class CharacterClass(PropertyModel):
    name: ClassName = Field(default="lettersdigits", alias="class")
    min: Integer = Field(default=1, ge=1, le=512)


class CharacterSequence(PropertyModel):
    sequence: String = Field(min_length=1)
    min: Integer = Field(default=1, ge=1, le=512)


class RandomStringProperties(PropertyModel):
    length: Integer = Field(default=32, ge=1, le=512)
    """The number of characters."""
    character_classes: list[CharacterClass] | None = None
    """Named sets of characters, each with the least number to take from it. By default `lettersdigits`."""
    character_sequences: list[CharacterSequence] | None = None
    """Your own sets of characters, likewise."""
    sequence: ClassName | None = None
    """The old way to name one character class."""
    salt: String | None = None
    """Change it to get a new string."""

    def alphabets(self) -> list[tuple[str, int]]:
        classes = [(entry.name, entry.min) for entry in self.character_classes or ()]
        if self.sequence:
            classes.append((self.sequence, 1))
        elif self.character_classes is None:  # Even beside sequences, which only add to it.
            classes.append(("lettersdigits", 1))
        named = [(_CLASSES[name], least) for name, least in classes]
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
