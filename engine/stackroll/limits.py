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
    max_running_tasks: int = 1000
    """Of one stack at a time, so that a huge stack leaves room in the queues for others."""
