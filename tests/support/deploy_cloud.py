"""A stand-in for the Google APIs that `firebase deploy` calls. It enforces none of their rules."""

import base64
import re
import threading
from contextlib import contextmanager

import flask
from werkzeug.serving import make_server

from firestore_relay.emulator.ports import HOST

NUMBER = "123456789"
MISSING = {"error": {"code": 404, "message": "Not found", "status": "NOT_FOUND"}}, 404


class Cloud:
    def __init__(self, project):
        self.project = project
        self.url = None
        self.calls = []  # The method and path of each request.
        self.uploads = []
        self.accounts = []
        self.policy = {"bindings": [], "etag": "a"}
        self.services = set()  # Those that the CLI asked about.
        self.rules = []  # The text of each ruleset.
        self.functions, self.queues, self.schedules = {}, {}, {}  # By the last part of their names.
        self.tasks = []  # The queue and the body of each.

    def roles_of(self, account):
        bindings = self.policy["bindings"]
        return {each["role"] for each in bindings if f"serviceAccount:{account}" in each["members"]}

    def answer(self, path):
        request = flask.request
        self.calls.append(call := f"{request.method} /{path}")
        body, name = request.get_json(force=True, silent=True), path.partition("/")[2]
        last = path.rpartition("/")[2]

        def matches(pattern):
            return re.fullmatch(pattern, call)

        if matches("POST /token"):
            return {"access_token": "made-up", "token_type": "Bearer", "expires_in": 3600}
        if matches(r"GET /v1(beta1)?/projects/[^/]+"):
            return {"projectId": self.project, "projectNumber": NUMBER}
        if matches("GET /compute/.*"):
            return {"defaultServiceAccount": f"{NUMBER}-compute@developer.gserviceaccount.com"}
        if matches("GET .*/billingInfo"):
            return {"billingEnabled": True}
        if matches("GET .*/adminSdkConfig"):
            return {"projectId": self.project}
        if matches(r"GET /v1/projects/[^/]+/services/.*"):
            self.services.add(last)
            return {"state": "ENABLED"}
        if matches(r"GET .*/databases/[^/]+"):
            return {"name": name, "locationId": "nam5", "type": "FIRESTORE_NATIVE"}

        if matches(r"POST /v1/projects/[^/]+:setIamPolicy"):
            self.policy = body["policy"]
        if matches(r"POST /v1/projects/[^/]+:[gs]etIamPolicy"):
            return self.policy
        if matches("POST .*/serviceAccounts"):
            self.accounts.append(f"{body['accountId']}@{self.project}.iam.gserviceaccount.com")
            return {"email": self.accounts[-1]}
        if matches("GET .*/serviceAccounts/.*"):
            return {"email": last} if last in self.accounts else MISSING

        if matches("POST .*/rulesets"):
            self.rules.append(body["source"]["files"][0]["content"])
            return {"name": f"{name}/{len(self.rules)}"}
        if matches("POST .*:generateUploadUrl"):
            source = {"bucket": "sources", "object": str(len(self.uploads))}
            return {"uploadUrl": f"{self.url}/upload?GoogleAccessId=1", "storageSource": source}
        if matches("PUT /upload"):
            self.uploads.append(request.get_data())
            return ""
        if matches("GET /v2/.*/functions"):
            return {"functions": list(self.functions.values())}
        if matches("(POST|PATCH) /v2/.*/functions(/[^/]+)?"):
            return self._deploy(body)
        if matches("DELETE /v2/.*/functions/[^/]+"):
            self.functions[last]["state"] = "DELETING"
            return {"name": f"operations/{last}"}
        if matches("GET /v2/operations/.*"):
            function = self.functions[last]
            return {
                "done": True,
                "response": self.functions.pop(last) if function["state"] == "DELETING" else function,
            }

        if matches("POST .*/queues/[^/]+/tasks"):
            self.tasks.append((path.split("/")[-2], base64.b64decode(body["task"]["httpRequest"]["body"])))
        for kind, stored in (("queues", self.queues), ("jobs", self.schedules)):
            if matches(f"(POST|PATCH) .*/{kind}(/[^/:]+)?"):
                stored[body["name"].rpartition("/")[2]] = body
                return body
            if matches(f"GET .*/{kind}/[^/]+"):
                return stored.get(last, MISSING)
        return MISSING if matches("GET .*/(repositories/.*|configs.*)") else {}

    def _deploy(self, function):
        parent, _, name = function["name"].rpartition("/functions/")
        url = f"https://functions.invalid/{name}"
        function["serviceConfig"] |= {"service": f"{parent}/services/{name.lower()}", "uri": url}
        self.functions[name] = function | {"state": "ACTIVE", "url": url, "environment": "GEN_2"}
        return {"name": f"operations/{name}"}


@contextmanager
def serving(cloud):
    """Serves the stand-in with werkzeug, which takes the chunks in which the CLI uploads."""
    app = flask.Flask(__name__)
    app.add_url_rule(
        "/<path:path>", view_func=cloud.answer, methods=["GET", "POST", "PUT", "PATCH", "DELETE"]
    )
    server = make_server(HOST, 0, app, threaded=True)
    cloud.url = f"http://{HOST}:{server.port}"
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        yield cloud
    finally:
        server.shutdown()
