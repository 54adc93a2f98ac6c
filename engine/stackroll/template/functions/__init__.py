"""The intrinsic functions. Importing a module registers its functions."""

from stackroll.template.functions import conditions, references, strings

__all__ = ["conditions", "references", "strings"]
