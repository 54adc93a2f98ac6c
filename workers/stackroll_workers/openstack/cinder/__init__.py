"""Cinder's types, and the module of each."""

MODULES: dict[str, str] = {}
