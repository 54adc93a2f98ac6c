"""The gate's command: the application on every member of the batch must serve a visit."""

import json
import sys
from http.client import HTTPConnection

event = json.load(sys.stdin)
if event["type"] == "stackroll.gate.requested":
    for member in event["data"]["members"]:
        if new := member["attributes"]["new"]:
            app = HTTPConnection(new["address"], int(new["components"]["app"]["port"]), timeout=30)
            app.request("GET", "/")
            if (status := app.getresponse().status) != 200:
                sys.exit(f"{member['group']}/{member['name']} answered with {status}")
