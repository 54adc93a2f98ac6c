"""CloudFormation's functions, which the first versions have.

The second part of a docstring is the hint for the versions that have lost the function.
"""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

from stackroll.template.document import Discreet, Place, TemplateError
from stackroll.template.expressions import Constant, Expression
from stackroll.template.functions.references import GetParam, GetResource, resource_facade
from stackroll.template.functions.registry import Compiler, a_list, expect, function, special_form
from stackroll.template.functions.strings import list_join, replace_keys, str_split
from stackroll.template.parameter_types import as_json
from stackroll.template.paths import dig
from stackroll_schemas.values import Value

if TYPE_CHECKING:
    from stackroll.template.scope import Scope

_REMOVED = "2014-10-16"
_FACADE = {"Metadata": "metadata", "DeletionPolicy": "deletion_policy", "UpdatePolicy": "update_policy"}
_MEMBER = re.compile(r"\.member\.([0-9]{1,9})\.([^=]*)=(.*)", re.DOTALL)


@special_form("Ref", removed=_REMOVED)
def ref(arguments: Any, place: Place, compiler: Compiler) -> Expression:
    """A resource's id, or else a parameter's value.

    use get_resource or get_param
    """
    if isinstance(arguments, list):
        raise TemplateError("Ref takes one name, not a list")
    if isinstance(arguments, str) and arguments in compiler.resources:
        return GetResource(Constant(arguments), Constant(arguments), place)
    return GetParam(compiler.compile(arguments, place / "Ref"), place)


@function("Fn::Select", removed="2015-10-15", takes=a_list("[index, list]", 2, 2))
def select(arguments: Value, scope: Scope) -> Value:
    """One item of a list or a map, which may be given as JSON text.

    give get_param or get_attr a path
    """
    key, collection = arguments
    try:
        collection = as_json(collection)
        if collection in (None, ""):
            return ""
        if isinstance(collection, dict):
            return collection.get(expect(key, str, "the key of a map"), "")
        return dig(expect(collection, list, "what is selected from"), [int(key)], "")
    except (TypeError, ValueError):
        raise Discreet("it takes a key and a map or an index and a list, and text must be JSON") from None


@function("Fn::Join", removed=_REMOVED, takes=a_list("[',', [a, b]]", 2, 2))
def join(arguments: Value, scope: Scope) -> Value:
    """Joins the items of a list with a separator.

    use list_join
    """
    return list_join(arguments, scope)


@function("Fn::Split", removed=_REMOVED, takes=a_list("[',', text]", 2, 2))
def split(arguments: Value, scope: Scope) -> Value:
    """Splits text at a separator.

    use str_split, from version 2015-10-15
    """
    return str_split([expect(argument, str, "each argument") for argument in arguments], scope)


@function("Fn::Replace", removed=_REMOVED, takes=a_list("[{key: value}, text]", 2, 2))
def replace(arguments: Value, scope: Scope) -> Value:
    """Replaces each key of a map in a text with its value.

    use str_replace
    """
    return replace_keys(arguments[1], arguments[0], scope)[0]


@function("Fn::Base64", removed=_REMOVED)
def base64(arguments: Value, scope: Scope) -> Value:
    """The text, unchanged: user data is encoded when it is sent.

    give the text itself
    """
    return expect(arguments, str, "the argument")


@function("Fn::MemberListToMap", removed=_REMOVED, takes=a_list("[Name, Value, [.member.0.Name=a]]", 3, 3))
def member_list_to_map(arguments: Value, scope: Scope) -> Value:
    """A map from a list of texts such as .member.0.Name=a and .member.0.Value=b.

    use a parameter of type json
    """
    key, value = (expect(name, str, "the name of a field") for name in arguments[:2])
    members: dict[int, dict[str, str]] = {}
    for entry in expect(arguments[2], list, "the third argument"):
        if "=" not in expect(entry, str, "an item"):
            raise Discreet("an item has no '='")
        if found := _MEMBER.match(entry):
            members.setdefault(int(found[1]), {})[found[2]] = found[3]
    return {
        fields[key]: fields[value] for _, fields in sorted(members.items()) if {key, value} <= fields.keys()
    }


@function("Fn::ResourceFacade", removed=_REMOVED)
def facade(arguments: Value, scope: Scope) -> Value:
    """What the parent template says of the resource that this template implements.

    use resource_facade
    """
    if expect(arguments, str, "the argument") not in _FACADE:
        raise Discreet(f"the argument must be one of {', '.join(_FACADE)}")
    return resource_facade(_FACADE[arguments], scope)


@function("Fn::GetAZs", removed=_REMOVED)
def availability_zones(arguments: Value, scope: Scope) -> Value:
    """Not supported: a template's functions do not ask a cloud.

    give the zones as a parameter
    """
    raise Discreet("a template's functions do not ask a cloud", hint="give the zones as a parameter")
