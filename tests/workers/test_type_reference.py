from tests.support.type_reference import current_pages


def test_the_reference_of_resource_types_is_current():
    for page, text in current_pages().items():
        assert page.read_text() == text, "run: python -m tests.support.type_reference"
