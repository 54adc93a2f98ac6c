"""Template versions. A version is its date as text, so versions compare as strings do."""

from stackroll.errors import suggest
from stackroll.template.document import Place, TemplateError

FIRST = "2013-05-23"
STACKROLL = "2027-01-01"

VERSIONS: dict[str, str | None] = {
    FIRST: None,
    "2014-10-16": None,
    "2015-04-30": None,
    "2015-10-15": None,
    "2016-04-08": None,
    "2016-10-14": "newton",
    "2017-02-24": "ocata",
    "2017-09-01": "pike",
    "2018-03-02": "queens",
    "2018-08-31": "rocky",
    "2021-04-16": "wallaby",
    STACKROLL: None,
}
"""Each version, with its alias."""

_BY_NAME = {name: date for date, alias in VERSIONS.items() for name in (date, alias) if name}

SECTIONS = {
    "heat_template_version": FIRST,
    "description": FIRST,
    "parameter_groups": FIRST,
    "parameters": FIRST,
    "resources": FIRST,
    "outputs": FIRST,
    "conditions": "2016-10-14",
    "policies": STACKROLL,
    "components": STACKROLL,
    "hosting": STACKROLL,
    "placements": FIRST,  # Written by an export, which must not change the version.
}
"""This table and the next three give the version in which each key arrived."""

RESOURCE_KEYS = {
    "type": FIRST,
    "properties": FIRST,
    "metadata": FIRST,
    "depends_on": FIRST,
    "deletion_policy": FIRST,
    "update_policy": FIRST,
    "description": FIRST,
    "external_id": "2016-10-14",
    "condition": "2016-10-14",
}

PARAMETER_KEYS = {
    "type": FIRST,
    "default": FIRST,
    "description": FIRST,
    "label": FIRST,
    "hidden": FIRST,
    "immutable": FIRST,
    "constraints": FIRST,
    "schema": FIRST,  # Heat accepts it, and reads nothing from it.
    "tags": "2018-03-02",
}

OUTPUT_KEYS = {"value": FIRST, "description": FIRST, "condition": "2016-10-14"}


def date_of(name: str) -> str | None:
    """The version that a date or an alias names."""
    return _BY_NAME.get(name)


def parse_version(name: object, place: Place) -> str:
    if name is None:
        raise TemplateError(
            "heat_template_version is missing", place, f"add 'heat_template_version: {STACKROLL}'"
        )
    if not isinstance(name, str) or name not in _BY_NAME:
        hint = suggest(name, _BY_NAME) or f"the newest is {STACKROLL}"
        # OpenStack's interoperability tests look for these first words.
        raise TemplateError(
            f"The template version is invalid: there is no heat_template_version {name!r:.80}", place, hint
        )
    return _BY_NAME[name]
