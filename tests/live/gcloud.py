"""Stands in for gcloud in a rehearsal. It stores metrics and policies, and ignores the rest."""

import json
import os
import sys
from pathlib import Path
from urllib.request import Request, urlopen


def call(path, body=None):
    url = f"{os.environ['STAND_IN']}/{path}".replace("PROJECT", f"projects/{after('--project')}")
    with urlopen(Request(url, body and json.dumps(body).encode())) as reply:
        return json.load(reply)


def after(flag):
    return sys.argv[sys.argv.index(flag) + 1]


match sys.argv[1:]:
    case ["logging", "metrics", "create" | "update", name, *_]:
        call(f"v2/PROJECT/metrics?metricId={name}", json.loads(Path(after("--config-from-file")).read_text()))
    case ["alpha", "monitoring", "policies", "create", *_]:
        call("v3/PROJECT/alertPolicies", json.loads(Path(after("--policy-from-file")).read_text()))
    case ["alpha", "monitoring", "policies", "list", *flags] if "--filter" in flags:
        for policy in call("v3/PROJECT/alertPolicies")["alertPolicies"]:
            if after("--filter") == f'displayName="{policy["displayName"]}"':
                print(policy["name"])
