from stackroll.template.paths import dig_loosely
from stackroll_schemas.values import Secret, reveal

TWICE_SECRET = Secret([Secret({"list": ["a", "b"]})])


def test_a_missing_key_is_missing_inside_a_secret_within_a_secret():
    assert dig_loosely(TWICE_SECRET, [0, "nope"], "") == ""


def test_an_index_may_be_text_inside_a_secret_within_a_secret():
    found = dig_loosely(TWICE_SECRET, ["0", "list", "1"], "")
    assert isinstance(found, Secret)
    assert reveal(found) == "b"
