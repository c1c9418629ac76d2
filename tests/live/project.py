"""Reaches the owner's project: Google's REST APIs, the Firebase CLI, and the time that things take there."""

import os
from contextlib import nullcontext

import requests
from google.auth.transport.requests import AuthorizedSession
from tenacity import Retrying, retry_if_exception, retry_if_not_result, stop_after_delay, wait_fixed
from urllib3 import Retry

from firestore_relay.adapters.endpoints import Endpoint
from firestore_relay.core.errors import RelayError, SettingsError
from firestore_relay.emulator import tools

REGION = "us-central1"


class ApiError(RelayError):
    def __init__(self, reply):
        super().__init__(
            f"{reply.request.method} {reply.url} answered {reply.status_code}: {reply.text[:800]}"
        )
        self.status = reply.status_code
        self.is_disabled = reply.status_code == 403 and "SERVICE_DISABLED" in reply.text


class Project:
    """Calls Google Cloud as the owner. The rehearsal's subclass changes the endpoints and the pace."""

    is_real = True
    poll_seconds = 5  # Cloud Logging allows a project 60 reads a minute.
    patience_seconds = 900  # A grant of a role takes up to seven minutes to count.
    delivery_seconds = 30  # An event is taken to have arrived after this time.
    backoff_seconds = 20  # The queue's five attempts then take five minutes.

    def __init__(self, project_id):
        self.id = project_id
        self.name = f"projects/{project_id}"
        self.region = f"{self.name}/locations/{REGION}"
        self._session = AuthorizedSession(self.credentials().with_quota_project(project_id))
        retry = Retry(5, backoff_factor=1, status_forcelist=(429, 500, 502, 503), raise_on_status=False)
        self._session.mount("https://", requests.adapters.HTTPAdapter(max_retries=retry))

    def credentials(self):
        return self.endpoint("cloudresourcemanager").credentials()

    def endpoint(self, api):
        return Endpoint(api, f"https://{api}.googleapis.com", google=True, quota_project=self.id)

    def function_url(self, name):
        return f"https://{REGION}-{self.id}.cloudfunctions.net/{name}"

    def firebase(self, folder):
        """Returns the command that starts the pinned Firebase CLI, and the variables that it needs."""
        command = [tools.node_bin() / "node", tools.firebase_tools() / "lib/bin/firebase.js"]
        return command, {"GOOGLE_CLOUD_QUOTA_PROJECT": self.id, "FUNCTIONS_DISCOVERY_TIMEOUT": "60"}

    def gcloud(self):
        """Returns the variables under which a script finds gcloud."""
        return {"PATH": os.environ["PATH"], "CLOUDSDK_CORE_DISABLE_PROMPTS": "1"}

    def serving(self, codebase):
        """Keeps the services up until the block ends, which Google does by itself."""
        return nullcontext()

    def request(self, method, api, path, body=None, **query):
        url = f"{self.endpoint(api).url}/{path}"
        return self._session.request(method, url, json=body, params=query, timeout=120)

    def call(self, method, api, path, body=None, **query):
        """Returns the JSON of the reply, or raises ApiError."""
        reply = self.request(method, api, path, body, **query)
        if not reply.ok:
            raise ApiError(reply)
        return reply.json() if reply.content else {}

    def find(self, api, path):
        """Returns the resource, or None if it does not exist."""
        try:
            return self.call("GET", api, path)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def items(self, api, path, key=None, *, body=None, **query):
        """Yields the members of a collection from all its pages. Most are under the path's last word."""
        token = {}
        while True:
            if body is None:
                page = self.call("GET", api, path, **query, **token)
            else:
                page = self.call("POST", api, path, body | token)
            if page.get("unreachable"):
                raise RelayError(f"{api} cannot list {path} in {', '.join(page['unreachable'])} now.")
            yield from page.get(key or path.rpartition("/")[2], ())
            if not page.get("nextPageToken"):
                return
            # Auth alone has another name for the token.
            token = {"nextPageToken" if api == "identitytoolkit" else "pageToken": page["nextPageToken"]}

    def users(self):
        return self.items("identitytoolkit", f"v1/{self.name}/accounts:batchGet", "users", maxResults=500)

    def jobs(self, since):
        """Yields the BigQuery jobs of all accounts since that time."""
        query = {"allUsers": "true", "projection": "full", "minCreationTime": int(since.timestamp() * 1000)}
        return self.items("bigquery", f"bigquery/v2/{self.name}/jobs", **query)

    def total(self, metric, since, until, condition=""):
        """Adds up one of Cloud Monitoring's counters. It lags some minutes behind."""
        query = {
            "filter": " AND ".join(filter(None, [f'metric.type="{metric}"', condition])),
            "interval.startTime": since.isoformat(),
            "interval.endTime": until.isoformat(),
        }
        series = self.items("monitoring", f"v3/{self.name}/timeSeries", **query)
        return sum(float(value) for each in series for p in each["points"] for value in p["value"].values())

    def complete(self, method, api, path, body=None, **query):
        """Starts a long-running operation, and waits for its end."""
        operation = self.call(method, api, path, body, **query)

        def is_done():
            if not operation.get("done"):
                operation.update(self.call("GET", api, f"{path.partition('/')[0]}/{operation['name']}"))
            return operation.get("done")

        if not self.comes_true(is_done) or "error" in operation:
            raise RelayError(f"{method} {path} did not complete: {operation.get('error', 'it is too slow')}")

    def comes_true(self, condition):
        """Says whether the condition holds in time. It tries again after an error, as new resources need."""
        polling = Retrying(
            retry=retry_if_not_result(bool)
            | retry_if_exception(
                lambda error: isinstance(error, Exception) and not isinstance(error, SettingsError)
            ),
            wait=wait_fixed(self.poll_seconds),
            stop=stop_after_delay(self.patience_seconds),
            retry_error_callback=lambda state: state.outcome.result(),
        )
        return bool(polling(condition))
