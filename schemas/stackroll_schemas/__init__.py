"""Every message that stackroll sends or accepts, and the values that they carry."""

describes_fields = True
"""Whether models that are defined from now on get their fields' docstrings as descriptions.

pydantic parses the source for them, which is a tenth of a short command's time.
"""
