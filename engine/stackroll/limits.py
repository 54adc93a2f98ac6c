"""Bounds on what one job may ask for. Each can be set as STACKROLL_<NAME>."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Limits:
    max_job_bytes: int = 8 << 20
    """The template, files, environments and parameters of one job."""
    max_resources: int = 200_000
    """In one stack, at any depth."""
    max_nesting: int = 16
    """Levels of nested templates and groups."""
    max_attribute_bytes: int = 1 << 20
    """Of one resource that a worker reports."""
    max_value_depth: int = 100
    """Levels of maps and lists in one file."""
    max_alias_bytes: int = 8 << 20
    """What the aliases of one YAML file may add to it."""
    max_value_bytes: int = 16 << 20
    """Of one output, or of one resource's properties, once functions have been applied."""
    max_function_bytes: int = 64 << 20
    """All that functions such as `repeat` and `map` read and make on the way to one such value."""
    max_yaql_items: int = 10_000
    """In one collection of a yaql expression."""
    max_expression_seconds: int = 3
    """Processor time for one yaql expression or `allowed_pattern`, and for all the slow ones of a job."""
    max_expression_memory: int = 512 << 20
    """Bytes for the process that runs them."""
    max_placement_seconds: int = 5
    """For the exact search, which runs when the quick one finds no placement."""
    max_running_tasks: int = 1000
    """Of one stack at a time, so that a huge stack leaves room in the queues for others."""
