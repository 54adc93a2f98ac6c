"""The gate's command: every member of the batch must serve /checkout."""

import json
import sys
from http.client import HTTPConnection

event = json.load(sys.stdin)
if event["type"] == "stackroll.gate.requested":
    for member in event["data"]["members"]:
        if new := member["attributes"]["new"]:
            server = HTTPConnection(new["address"], timeout=30)
            server.request("GET", "/checkout")
            if (status := server.getresponse().status) != 200:
                sys.exit(f"{member['group']}/{member['name']} answered /checkout with {status}")
