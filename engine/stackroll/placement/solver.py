"""Places all of a stack's new servers at once, or says why that cannot be done."""

from itertools import islice

from stackroll.placement.greedy import place_greedily
from stackroll.placement.problem import Problem, Solution, Unplaceable
from stackroll.placement.shortages import shortages

_MAX_REASONS = 10


def solve(problem: Problem, seconds: float) -> Solution:
    """Raises Unplaceable. `seconds` bounds the exact search, which runs if nothing quicker can tell."""
    if (solution := place_greedily(problem)) is not None:
        return solution
    if reasons := list(islice(shortages(problem), _MAX_REASONS)):
        raise Unplaceable("; ".join(reasons))
    from stackroll.placement.exact import place_exactly  # It takes longer to import than most stacks take.

    return place_exactly(problem, seconds)
