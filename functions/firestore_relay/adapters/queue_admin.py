"""Inspects a queue through google-cloud-tasks. Only the command line has that package."""

from itertools import islice
from typing import NamedTuple

from google.api_core import exceptions
from google.auth.exceptions import GoogleAuthError
from google.cloud import tasks_v2
from google.cloud.tasks_v2.services.cloud_tasks.transports import CloudTasksRestTransport
from requests import RequestException

from firestore_relay.adapters.endpoints import Endpoint
from firestore_relay.core.errors import ServiceError

_TIMEOUT = 20
# The API has no count, so we page, and stop here.
MAX_COUNTED = 10_000


class QueueStatus(NamedTuple):
    """Gives a queue's state and the number of its tasks."""

    state: str  # RUNNING, PAUSED or DISABLED.
    tasks: int


def queue_status(endpoint: Endpoint, project: str, region: str, queue: str) -> QueueStatus | None:
    """Returns the queue's status, or None if there is no such queue."""
    scheme, _, host = endpoint.url.partition("://")
    transport = CloudTasksRestTransport(host=host, url_scheme=scheme, credentials=endpoint.credentials())
    client = tasks_v2.CloudTasksClient(transport=transport)
    name = client.queue_path(project, region, queue)
    try:
        state = client.get_queue(name=name, retry=None, timeout=_TIMEOUT).state
        tasks = client.list_tasks({"parent": name, "page_size": 1000}, retry=None, timeout=_TIMEOUT)
        return QueueStatus(tasks_v2.Queue.State(state).name, sum(1 for _ in islice(tasks, MAX_COUNTED)))
    except exceptions.GoogleAPICallError as error:
        if error.code != 404:
            raise ServiceError(f"Cloud Tasks answered HTTP {error.code}", error.message) from None
        if "json" not in error.response.headers.get("Content-Type", ""):
            raise ServiceError("The Tasks emulator has no API for inspecting a queue") from None
        return None
    except (RequestException, GoogleAuthError) as error:
        raise ServiceError(f"Cloud Tasks did not answer ({type(error).__name__})") from None
