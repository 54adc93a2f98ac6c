import email
import json

from stackroll_workers.guests.boot import software_config_user_data

URL = "https://heat.test/guests/metadata/token"


def test_the_part_handler_puts_the_settings_where_the_agent_looks_first(tmp_path):
    """The test is cloud-init."""
    message = email.message_from_string(software_config_user_data("#!/bin/sh\necho é\n", URL))
    handler, own, settings = message.get_payload()
    assert own.get_payload(decode=True).decode() == "#!/bin/sh\necho é\n"
    module = {}
    exec(handler.get_payload(decode=True), module)
    assert module["FOLDER"] == "/var/lib/heat-cfntools"
    module["FOLDER"] = str(tmp_path / "made")
    module["handle_part"](None, "__begin__", None, None)
    module["handle_part"](
        None, settings.get_content_type(), settings.get_filename(), settings.get_payload(decode=True)
    )
    written = json.loads((tmp_path / "made/cfn-init-data").read_text())
    assert written["os-collect-config"] == {"collectors": ["request"], "request": {"metadata_url": URL}}
