"""Extends the deploy's stand-in by the APIs that the run calls itself. It enforces none of Google's rules."""

import re
import uuid

import flask

from tests.support.deploy_cloud import MISSING, Cloud

# The stand-in stores the members of these collections as they are posted.
_STORED = "databases|secrets|keyRings|cryptoKeys|metrics|alertPolicies|notificationChannels|rulesets|releases"


class Google(Cloud):
    """`hooks` maps the pattern of a call to a function of its body, which answers or returns None to pass."""

    def __init__(self, project):
        super().__init__(project)
        self.stored = {}  # By their names.
        self.hooks = {}

    def answer(self, path):
        call, body = f"{flask.request.method} /{path}", flask.request.get_json(force=True, silent=True)
        hooked = next((hook for pattern, hook in self.hooks.items() if re.fullmatch(pattern, call)), None)
        answer = hooked(body) if hooked else None
        if answer is None:
            answer = self._own_answer(call, path.partition("/")[2], body)
        if answer is None:
            return super().answer(path)
        self.calls.append(call)
        return answer

    def _own_answer(self, call, name, body):
        def matches(pattern):
            return re.fullmatch(pattern, call)

        last = name.rpartition("/")[2]
        if matches(f"POST .*/({_STORED})"):
            return self._create(name, body)
        if matches(f"GET .*/({_STORED})"):
            return {last: [each for key, each in self.stored.items() if key.startswith(f"{name}/")]}
        if matches(f"(GET|PATCH|DELETE) .*/(({_STORED}|cryptoKeyVersions)/[^/:]+|releases/.*)"):
            if name not in self.stored:
                return MISSING
            return self.stored.pop(name) if call.startswith("DELETE") else self.stored[name]
        if matches("POST .*/cryptoKeyVersions/1:destroy"):
            return self.stored.pop(name.removesuffix(":destroy"))
        if matches("GET .*/secrets/[^/]+/versions/latest"):
            return {"name": name.replace("latest", "1"), "state": "ENABLED"}
        if matches("POST .*/cryptoKeys/.*:setIamPolicy"):
            return body["policy"]
        if matches("GET /v2/.*/functions/[^/]+"):
            return self.functions.get(last, MISSING)
        if matches("DELETE .*/jobs/[^/]+"):
            return self.schedules.pop(last, MISSING)
        if matches("GET .*/serviceAccounts"):
            return {"accounts": [{"email": email} for email in self.accounts]}
        if matches("DELETE .*/serviceAccounts/.*"):
            self.accounts.remove(last)
        if matches("POST /private/.*"):
            return {}, 403
        return {"done": True} if matches("POST .*:batchEnable") else None

    def _create(self, collection, body):
        chosen = next(iter(flask.request.args.values()), None)  # The only parameter is the new id.
        name = body.get("name") or f"{collection}/{chosen or uuid.uuid4().hex}"
        self.stored[name] = body | {"name": name}
        if collection.endswith("/cryptoKeys"):
            version = f"{name}/cryptoKeyVersions/1"
            self.stored[version] = {"name": version, "state": "ENABLED"}
        return self.stored[name] | {"done": True}

    def _deploy(self, function):
        operation = super()._deploy(function)
        name = function["name"].rpartition("/")[2]
        self.functions[name]["serviceConfig"]["uri"] = f"{self.url}/private/{name}"
        return operation
