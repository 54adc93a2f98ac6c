"""The intrinsic functions. Importing a module registers its functions."""

from stackroll.template.functions import collections, conditions, early, loops, queries, references, strings
from stackroll.template.functions.registry import describe_functions

__all__ = [
    "collections",
    "conditions",
    "describe_functions",
    "early",
    "loops",
    "queries",
    "references",
    "strings",
]
