"""Lists the points that only the cloud can show, as docs/live.md does, and gives each its result."""

import traceback
from collections.abc import Callable
from typing import Literal, NamedTuple

from firestore_relay.cli import output
from firestore_relay.core.errors import RelayError
from tests.live import deployment, warehouse
from tests.live.deployment import NotTriedError


class Point(NamedTuple):
    name: str
    check: Callable  # It takes a stage and raises on a fault. It may return a remark.
    needs: tuple[str, ...] = ()  # These points must have run without a fault.


class Result(NamedTuple):
    point: str
    outcome: Literal["passed", "failed", "not tried"]
    reason: str


_DEPLOYED, _TOLD = ("deploy",), ("story",)
WAREHOUSE = (
    Point("SQL", warehouse.statements),
    Point("materialized views", warehouse.materialized_views),
    Point("partition filter", warehouse.partition_filter),
    Point("KMS", warehouse.encryption),
    Point("error replies", warehouse.error_replies),
)
DEPLOYMENT = (
    Point("gcloud", deployment.setup_script),
    Point("deploy", deployment.deploy),
    Point("story", deployment.story, _DEPLOYED),
    Point("IAM", deployment.roles, _DEPLOYED),
    Point("doctor", deployment.doctor, _DEPLOYED),
    Point("Secret Manager", deployment.secret_manager, _DEPLOYED),
    Point("quotas", deployment.quotas, _DEPLOYED),
    Point("redelivery", deployment.redelivery, _DEPLOYED),
    Point("indexes", deployment.indexes, _DEPLOYED),
    Point("alerts", deployment.alerts, ("gcloud", *_TOLD)),
    Point("macOS", deployment.macos, _TOLD),
)
OUT_OF_REACH = {
    "Windows": "this script needs a POSIX shell",
    "GitHub workflow": "it needs a repository of yours, and Workload Identity Federation",
    "roles of people and CI": "the commands and the deploy ran as you, with all your roles",
    "Storage rules": "they read only the default database, which this run leaves alone",
    "migration": "it needs an installed extension or kit, with its data",
}


def try_points(points, stage, results):
    """Tries each point and appends its result. In a rehearsal, none passes."""
    sound = set()
    for name, check, needs in points:
        output.say(f"\n== {name}\n")
        try:
            if lacking := [each for each in needs if each not in sound]:
                raise NotTriedError(f"it needs the point {lacking[0]}")
            with stage.using():
                remark = check(stage) or ""
        except NotTriedError as reason:
            result = Result(name, "not tried", str(reason))
        except RelayError as error:
            result = Result(name, "failed", error.in_full)
        except Exception as error:
            traceback.print_exc()
            result = Result(name, "failed", f"{type(error).__name__}: {error}")
        else:
            sound.add(name)
            result = Result(name, "passed", remark)
            if not stage.project.is_real:
                result = Result(name, "not tried", "; ".join(filter(None, ["only rehearsed", remark])))
        output.say(f"\n{name}: {result.outcome}. {result.reason}")
        results.append(result)


def with_the_rest(results):
    """Returns a result for every point, also for those that an interrupted run did not reach."""
    reasons = {point.name: "the run ended before it" for point in (*WAREHOUSE, *DEPLOYMENT)} | OUT_OF_REACH
    found = {result.point: result for result in results}
    return [found.get(name, Result(name, "not tried", reason)) for name, reason in reasons.items()]
