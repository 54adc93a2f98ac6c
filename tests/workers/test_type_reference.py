from tests.support.type_reference import PAGE, current_page


def test_the_reference_of_resource_types_is_current():
    assert PAGE.read_text() == current_page(), "run: python -m tests.support.type_reference"
