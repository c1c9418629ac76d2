"""Counts what each step of a restore does or would do, and reports the sum."""

from collections import Counter
from collections.abc import Iterator, Sequence

from firestore_relay.adapters.firestore.ttl import TtlPolicy
from firestore_relay.changelog.partition import format_timestamp
from firestore_relay.changelog.redaction import redacts
from firestore_relay.core.wording import count
from firestore_relay.features.timeline.differences import differences
from firestore_relay.features.timeline.fields import field_name
from firestore_relay.features.timeline.restore.decisions import WRITTEN, Decision, Result
from firestore_relay.features.timeline.restore.options import RestoreOptions
from firestore_relay.jobs import results
from firestore_relay.jobs.records import Job, Json
from firestore_relay.jobs.results import StepResults
from firestore_relay.settings.model import Export, Settings

_SAMPLES_OF_A_KIND, _SAMPLE_LINES, _LINE_LENGTH = 3, 12, 200
_NAMED_IN_TEXT, _FIELDS_NAMED = 100, 10

_WHY_LEFT = {
    Result.UNKNOWN_PAST: "the changelog does not know their state at that time",
    Result.UNVERIFIED_PAST: "their rows cannot show whether a write is missing. --guess assumes none is",
    Result.ERASED: "their past was erased, or they name someone who is being erased",
    Result.CHANGED_BY_OTHERS: "someone else has changed them too",
    Result.CONFLICT: "putting these fields back would overwrite another change",
    Result.TOO_MANY_VERSIONS: "they have too many versions since then to merge. Use a later time, or --field",
    Result.UNKNOWN_ACTOR: "the changelog does not say who changed them. Run this again if a row is late",
    Result.UNSEEN_CHANGE: "they differ from their latest row. If its row is on its way, run this again",
    Result.NO_TYPES: "their row has no data_types. --guess takes the live document's types",
    Result.HIDDEN_FIELDS: "what would come back lacks its hidden fields. --partial restores the rest",
    Result.HASHED_FIELDS: "these hashed fields have changed, and no row holds their values",
    Result.HIDDEN_IN_CHANGED_VALUE: "a hidden field in an array or a value that differs would be lost",
    Result.FORMERLY_HIDDEN: "their row hides fields that are no longer hidden",
    Result.UNKNOWN_HASHES: "their row has hashes that HASH_FIELDS lacks. Use the params of your deploy",
    Result.POSSIBLE_HASHES: "these fields may hold hashes. If you never hashed them, add --unhashed",
    Result.EXPIRED: "a TTL policy would delete them within a day. --expired restores them all the same",
    Result.REFUSED: "Firestore refused the write, as it does when a document is too large",
}
_WHY_LEFT_BY_AN_UNDO = _WHY_LEFT | {
    Result.UNSEEN_CHANGE: "someone has written them since that restore",
    Result.UNKNOWN_PAST: "their version from before it has no row. If that is on its way, run this again",
}
# These are listed, and are no failure.
_NOT_TOUCHED = (Result.OTHER_ACTOR, Result.ABSENT)


class RestoreResults(StepResults):
    """Holds the sum of what a restore's steps hand back, for one export or for all."""

    ttl: dict[str, TtlPolicy] = {}  # By collection id.
    late_record: str | None = None  # The id that a job of release 0.3.0 got when it went on.
    shards: dict[str, bool] = {}  # The numbers of the listing's tables. A map adds up as a set.
    tables_gone: bool = False
    candidates: int = 0
    compared: int = 0
    by_actor: int = 0  # How many documents the actor of --by has changed.
    counts: dict[str, int] = {}  # Of each Result, and of the writes that `claims` follow.
    matched: dict[str, bool] = {}  # The selections that have a document.
    found_fields: dict[str, bool] = {}
    named: list[list[str]] = []  # Each is a Result, a path and any names of fields.
    samples: list[Json] = []


class StepCounts:
    """Collects one step's result. It holds contents only if `with_values`, since a stored job must not."""

    def __init__(
        self, settings: Settings, export: Export, options: RestoreOptions, *, with_values: bool
    ) -> None:
        self._claims = settings.claims if export.database == settings.database else None
        self._selections = options.selections
        self._with_values = with_values
        self._results: dict[str, tuple[Result, Sequence[str]]] = {}
        self.found_fields: set[str] = set()  # The fields of --field that some document has or had.
        self.by_actor = 0
        self._samples: dict[Result, list[Json]] = {result: [] for result in WRITTEN}

    def add(self, path: str, decision: Decision) -> None:
        """Notes what became of one document."""
        self._results[path] = decision.result, decision.fields
        samples = self._samples.get(decision.result)
        if samples is not None and len(samples) < _SAMPLES_OF_A_KIND:
            samples.append({"path": path, "action": decision.result.value, "lines": self._lines(decision)})

    def confirm(self, path: str, result: Result) -> None:
        """Notes that the record has this write, whatever this attempt made of the document."""
        noted, fields = self._results.get(path, (result, ()))
        self._results[path] = result, fields if noted in (*WRITTEN, Result.HASHED_FIELDS) else ()

    def total(self, compared: int) -> RestoreResults:
        """Returns the counts and names of a step that has compared so many candidates."""
        counts, named = Counter[str](), []
        for path, (result, fields) in self._results.items():
            counts[result.value] += 1
            if result in WRITTEN:
                counts["claims"] += self._grants_claims(path)
                if fields:  # The rest of it was restored.
                    result = Result.HASHED_FIELDS
                    counts[result.value] += 1
            if result in _WHY_LEFT or (result in _NOT_TOUCHED and counts[result] <= _NAMED_IN_TEXT):
                named.append([result.value, path, *fields[:_FIELDS_NAMED]])
        return RestoreResults(
            compared=compared,
            counts=dict(counts),
            by_actor=self.by_actor,
            matched={str(each): True for each in self._selections if any(map(each.holds, self._results))},
            found_fields=dict.fromkeys(self.found_fields, True),
            named=named,
            samples=[sample for samples in self._samples.values() for sample in samples],
        )

    def _grants_claims(self, path: str) -> bool:
        if not (self._claims and self._claims.enabled):
            return False
        watched = filter(None, self._claims.watched.values())
        return path == self._claims.settings_document or any(each.match(path) is not None for each in watched)

    def _lines(self, decision: Decision) -> list[str]:
        changes = differences(decision.before, decision.after)
        lines = [
            line for each in changes for line in (each.lines() if self._with_values else [f"~ {each.field}"])
        ]
        shown = [line[:_LINE_LENGTH] + "…" * (len(line) > _LINE_LENGTH) for line in lines[:_SAMPLE_LINES]]
        return shown + ["…"] * (len(lines) > _SAMPLE_LINES)


class RestoreReport:
    """Presents a restore's results as JSON and as sentences."""

    def __init__(self, job: Job[RestoreOptions], settings: Settings) -> None:
        self._total = total = RestoreResults.of(results.total(job))
        self._options = job.options
        self._is_done = job.state == "done"
        self._project = settings.project
        self._id = job.options.id or total.late_record
        self._counts = Counter[str](total.counts)
        if self._is_done:  # An erasure during the job took these out of its staging table.
            self._counts[Result.ERASED] += total.candidates - total.compared
        self._writes = sum(self._counts[result] for result in WRITTEN)
        self._named: dict[str, list[str]] = {}
        self._fields: dict[str, list[str]] = {}
        for reason, path, *fields in sorted(total.named):
            self._named.setdefault(reason, []).append(path)
            self._fields |= {path: fields} if fields else {}
        self._hides = any(
            redacts(export) for name, export in settings.exports.items() if name in job.subjects
        )

    def as_json(self) -> Json:
        """Returns the report as `--json` gives it."""
        options, left = self._options, sum(self._counts[result] for result in _WHY_LEFT)
        samples = self._total.samples
        return {
            "id": self._id,
            "dry_run": not options.writes,
            "to": format_timestamp(options.began if options.undoes is True else options.to),
            **{each.value: self._counts[each] for each in (*WRITTEN, Result.UNCHANGED, *_NOT_TOUCHED)},
            "left": left,
            "documents": self._named,
            "fields": self._fields,
            "unmatched": self._unmatched_paths(),
            "grant_claims": self._counts["claims"],
            "samples": [
                sample
                for result in WRITTEN
                for sample in [each for each in samples if each["action"] == result][:_SAMPLES_OF_A_KIND]
            ],
            "began": format_timestamp(options.began),
            "undo": self._id and options.undo_command(self._project, self._id),
            "clean": not (left or any(self.problems())),
        }

    def lines(self) -> Iterator[str]:
        """Yields the report in sentences."""
        report, options = self.as_json(), self._options
        verbs = ("Rewrote", "created", "deleted") if options.writes else ("Would rewrite", "create", "delete")
        for sample in () if options.writes else report["samples"]:
            yield f"{sample['path']} would be {sample['action']}"
            yield from (f"  {line}" for line in sample["lines"])
            yield ""
        state = f"as before {options.undoes}" if isinstance(options.undoes, str) else f"as at {report['to']}"
        yield (
            f"{verbs[0]} {count(report['rewritten'], 'document')}, {verbs[1]} {report['created']:,} and "
            f"{verbs[2]} {report['deleted']:,}. Already {state}: {report['unchanged']:,}."
        )
        yield from self._listed(Result.OTHER_ACTOR, f"Not touched, since {options.by} did not change them")
        yield from self._listed(Result.ABSENT, "Not touched, since --field creates and deletes no document")
        for result, why in (_WHY_LEFT_BY_AN_UNDO if options.undoes else _WHY_LEFT).items():
            yield from self._listed(result, f"Left, because {why}")
        if self._hides:
            yield "Hidden fields keep their live values, and go with a document that is deleted."
        if self._writes and report["undo"]:
            yield from ("To undo it:", f"  {report['undo']}")
        elif self._writes and not options.writes:
            yield "Nothing was written. With --yes, each is one Firestore write, and your triggers will fire."

    def warnings(self) -> Iterator[str]:
        """Yields the warnings about changed access, and about writes that have no record."""
        if granting := self._counts["claims"]:
            tense = "CHANGED" if self._options.writes else "WILL CHANGE"
            yield (
                f"THIS {tense} USERS' ACCESS: claims follow {count(granting, 'document')} among these. "
                "A permission that was revoked since then is granted again, and a newer one is revoked."
            )
        if self._options.writes and not self._options.id:
            yield "Release 0.3.0 began this job. What that wrote has no record, so no undo takes it back."

    def problems(self) -> Iterator[str]:
        """Yields the arguments that led to nothing, and so may be misspelt."""
        options = self._options
        if not self._is_done or options.undoes:
            return
        if options.by and not (self._total.by_actor or any(map(self._counts.get, _WHY_LEFT))):
            log = options.log_command()
            yield f"{options.by} has changed none of these documents since that time. `{log}` shows who has."
        for path in self._unmatched_paths():
            yield f"{path} has no document, and no row since that time. Check its spelling and letter case."
        found = self._total.found_fields
        for field in map(field_name, options.fields) if self._total.compared else ():
            if field not in found:
                yield (
                    f"No document that changed since that time has or had the field {field}. Check its "
                    "spelling and letter case, and that it is exported."
                )

    def _unmatched_paths(self) -> list[str]:
        is_known = self._is_done and not self._options.undoes
        asked = map(str, self._options.selections) if is_known else ()
        return [path for path in asked if path not in self._total.matched]

    def _listed(self, result: Result, heading: str) -> Iterator[str]:
        if not (total := self._counts[result]):
            return
        paths = self._named.get(result, [])[:_NAMED_IN_TEXT]
        yield f"{heading} ({total:,}):"
        for path in paths:
            yield f"  {path}: {', '.join(self._fields[path])}" if path in self._fields else f"  {path}"
        if total > len(paths):
            yield f"  and {total - len(paths):,} more" if paths else "  Their paths were erased too."
