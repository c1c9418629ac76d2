"""Keeps local BigQuery's jobs and its resources' settings in dicts. As shipped, each access is a query."""

# mypy: disable-error-code="import-not-found"
import hashlib
import json
from collections import defaultdict
from typing import Any

from local_bigquery.catalog import metadata, row_access
from local_bigquery.jobs import store
from local_bigquery.models import Job, RowAccessPolicy

Ids = tuple[str, ...]

# They hold JSON, because their readers change what they are given.
_jobs: dict[Ids, str] = {}
_resources: dict[type, dict[Ids, str]] = defaultdict(dict)
_delete_with_grants = metadata.delete


def install() -> None:
    """Replaces the functions that read and write those records."""
    store.save, store.load, store.list_, store.delete = _save_job, _load_job, _list_jobs, _delete_job
    metadata.save, metadata.load, metadata.list_, metadata.delete = _save, _load, _list, _delete
    row_access.fetch = lambda sql: [ids[:3] for ids in _below(RowAccessPolicy, ())]


def _save_job(job: Any) -> Any:
    _jobs[job.jobReference.projectId, job.jobReference.jobId] = json.dumps(job.dump())
    return job


def _load_job(*ids: str) -> Any:
    return Job.model_validate_json(text) if (text := _jobs.get(ids)) else None


def _list_jobs(
    project: str,
    states: list[str] | None = None,
    parent: str | None = None,
    earliest: int | None = None,
    latest: int | None = None,
) -> list[Any]:
    def is_wanted(job: Any) -> bool:
        created = int(job.statistics.creationTime)
        in_time = (earliest or created) <= created <= (latest or created)
        return in_time and job.statistics.parentJobId == parent and (not states or job.status.state in states)

    jobs = (Job.model_validate_json(text) for ids, text in sorted(_jobs.items()) if ids[0] == project)
    return sorted(filter(is_wanted, jobs), key=lambda job: -int(job.statistics.creationTime))


def _delete_job(project: str, job_id: str) -> None:
    for each in (job_id, *(child.jobReference.jobId for child in _list_jobs(project, parent=job_id))):
        _jobs.pop((project, each), None)


def _save(resource: Any, *ids: str) -> Any:
    body = resource.dump()
    body.pop("etag", None)
    etag = hashlib.md5(json.dumps(body, sort_keys=True).encode()).hexdigest()
    _resources[type(resource)][ids] = json.dumps(body | {"etag": etag})
    return resource.replace(etag=etag)


def _load(model: Any, *ids: str) -> Any:
    return model.model_validate_json(text) if (text := _resources[model].get(ids)) else None


def _list(model: Any, *ids: str) -> list[Any]:
    return list(map(model.model_validate_json, _below(model, ids).values()))


def _delete(model: type, *ids: str) -> None:
    for each in _below(model, ids):
        _resources[model].pop(each, None)
    _delete_with_grants(model, *ids)


def _below(model: type, start: Ids) -> dict[Ids, str]:
    return {ids: text for ids, text in _resources[model].copy().items() if ids[: len(start)] == start}
