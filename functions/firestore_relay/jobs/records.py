"""Defines what is stored of a job: its document, one for each step, and the task that names a step."""

from datetime import datetime
from typing import Annotated, Any, Generic, Literal, TypeVar

import msgspec

from firestore_relay.changelog.events import Document
from firestore_relay.changelog.values import document_data
from firestore_relay.core.errors import refuse_newer

# Version 3 has options that an older release would ignore, such as the fields of a restore.
FORMAT_VERSION = 3

Id = Annotated[str, msgspec.Meta(pattern=r"\A[a-z0-9][a-z0-9_-]{0,99}\Z")]
Json = dict[str, Any]
Options = TypeVar("Options")
State = Literal["running", "done", "failed", "cancelled"]

# Stored as JSON text, which Firestore neither restricts nor indexes entry by entry.
_AS_TEXT = frozenset(("subjects", "options", "results", "task", "result", "kept", "next"))


class Job(msgspec.Struct, Generic[Options], kw_only=True):
    """Records one run of a plan: what it was asked to do, and how far it has come."""

    id: str
    kind: str
    # What it works on, in turn, each with the source and target that the settings gave it at the start.
    subjects: dict[str, str]
    options: Options
    scheduled: bool = False  # Whether upkeep started it.
    state: State = "running"
    created: datetime
    updated: datetime
    subject: str
    phase: str
    rewinds: int = 0  # How often it went back to an earlier phase.
    pending: int = 1  # Steps of this phase that are not done.
    steps: int = 0
    documents: int = 0
    longest_chain: int = 0  # How many steps had to run one after another in the finished phases.
    results: dict[str, Json] = {}  # By subject, the sum of its finished phases.
    error: str | None = None
    transient: bool = False  # Whether that error may pass by itself.
    resumes: int = 0  # How often upkeep has resumed it since a step last passed.

    @property
    def stage(self) -> str:
        """Returns the job's present phase, as the id of that phase's first step."""
        return f"{self.subject}-{self.phase}" + f"-{self.rewinds}" * bool(self.rewinds)

    def overlaps(self, other: "Job[Any]") -> bool:
        """Tells whether the two jobs do some of the same work."""
        return self.kind == other.kind and bool(self.subjects.keys() & other.subjects.keys())


class Step(msgspec.Struct, kw_only=True):
    """Records a piece of a phase that is small enough for one task."""

    id: str
    stage: str
    depth: int
    task: Json = {}
    done_by: str | None = None  # The attempt whose result counts.
    result: Json = {}
    kept: Json = {}
    next: list[str] = []


class TaskPayload(msgspec.Struct):
    """Names the step that a task is to run. The step says what to do, and the settings say where."""

    job: Id
    step: Id
    format_version: int = FORMAT_VERSION


def to_fields(record: msgspec.Struct | Json) -> Json:
    """Returns a record, or some of its fields, as Firestore stores them."""
    fields = msgspec.to_builtins(record)
    texts = {name: msgspec.json.encode(fields[name]).decode() for name in _AS_TEXT & fields.keys()}
    return {"format_version": FORMAT_VERSION, **fields, **texts}


def from_document(document: Document) -> Json:
    """Returns a stored record's fields. Those that later formats added have defaults."""
    fields = document_data(document)
    refuse_newer(document.name, fields.get("format_version"), FORMAT_VERSION)
    return fields | {name: msgspec.json.decode(fields[name]) for name in _AS_TEXT & fields.keys()}
