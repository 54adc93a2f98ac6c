"""The task runner, the interface of a resource type, and the types that ship with stackroll.

A plug-in imports from these modules, as docs/plugins.md shows:

resource_type    the base classes, `Context`, and the errors that a verb raises
property_types   scalars that accept what Heat's do
placed           for a type that the placement stage finds a host for
software.tools   for a tool that runs components
testing          a check that a type's verbs are repeatable
"""
