"""Records a visit, and says which release and instance served it. The release `broken` serves none."""

import json
import os

from service import get, serve


def answer(request):
    status, visit = get(os.environ["DATABASE"], headers={"Password": os.environ["PASSWORD"]})
    if status != 200 or os.environ["RELEASE"] == "broken":
        return 500, ""
    instance = os.environ["deploy_resource_name"]  # noqa: SIM112
    return 200, json.dumps({"visit": int(visit), "release": os.environ["RELEASE"], "instance": instance})


serve(answer)
