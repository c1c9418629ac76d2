"""The commands that work on documents and rows, through the life of one exported database."""

import os
from itertools import chain
from unittest import mock

from firestore_relay.changelog.partition import format_timestamp
from firestore_relay.export.backup_format import backup_path, backup_writes
from firestore_relay.features.backfill.plan import BackfillOptions
from firestore_relay.features.verify.options import VerifyOptions
from firestore_relay.registry import FEATURES, services_for
from firestore_relay.settings.load import load_settings
from tests.bench import usage
from tests.bench.emulated import commit_all, standing_in
from tests.bench.scale.database import Database, paths_of
from tests.bench.scale.scenario import Input, Scenario
from tests.support import emulators, events, hosting
from tests.support.bigquery_rules import load
from tests.support.documents import rows_for
from tests.support.stand_ins import Queue

_HIDING = {"EXCLUDE_FIELDS": "note", "HASH_FIELDS": "customer.name", "HASH_KEY": "The benchmark's key" * 2}
_DERIVED = {"CURRENT_TABLE": "true", "TYPED_DATASET": "app"}


class Documents(Scenario):
    params = {  # noqa: RUF012
        "COLLECTION_PATH": "**",
        "TABLE_ID": "documents",
        "AUDIT_COLUMNS": "true",
        "BACKUP_COLLECTION": "backups",
        "STATE_COLLECTION": "relayState",
        "PERSON_DATA": "users/{uid}, orders.userId",
    }

    def run(self):
        self._size, collections = self.scaled(1000), self.scaled(20)
        self._export = self.services.settings.exports["default"]
        self._bq = emulators.bigquery_client(
            self.services.settings.project, os.environ["BIGQUERY_EMULATOR_HOST"]
        )
        self._database = Database(
            self.services,
            documents=self._size,
            collections=collections,
            of_each_shape=self.scaled(10) // self.times,
            times=self.times,
        )
        self._documents = Input(f"{self._size:,} documents", ("documents={path=**}",))
        self._rows = Input("Their rows", ("rows=TRUE",))
        self._database.fill()
        self._import()
        self._views()
        self._restore()
        self._jobs()
        self._recover()
        self._redact()
        self._prune()
        self._refresh()
        self._erase()

    def _import(self):
        settings = Input("The params", ("files=.env",))
        (self.folder / ".env").write_text("\n".join(map("=".join, self.params.items())))
        assert self.command("provision", settings)
        assert self._bq.get_table(str(self._export.changelog))
        assert "createdAt" in str(self.command("fields", self._documents))
        assert self.command("backfill", self._documents)["inserted"] == self._size

        found = self.command("verify", self._documents, "--settle", "0")
        assert (found["checked"], found["clean"]) == (self._size, True), found
        assert self.method("verify", self._documents, settle=0)["default"]["checked"] == self._size
        with mock.patch.dict(os.environ, TABLE_ID="empty"):
            found = self.command("verify --repair", self._documents, "--settle", "0", note=", all missing")
        assert found["exports"]["default"]["repair"]["inserted"] == self._size, found

    def _views(self):
        rows = Input(f"{len(self._database.uids):,} rows", ("rows=collection = 'orders'",))
        self.command("views infer", rows, "orders.json")
        assert "userId" in (self.folder / "orders.json").read_text()
        assert "orders" in str(self.command("views create", rows, "orders.json"))
        assert "orders" in str(self.command("views check", rows, "orders.json"))

    def _restore(self):
        database, note = self._database, " of a twentieth"
        spoilt = [*database.ordinary[::20], *database.shaped[::5]]

        def spoil():
            before = format_timestamp(self.services.firestore("(default)").now())
            self._set_status(spoilt, "spoilt")
            return before

        def check(done):
            assert (done["rewritten"], done["unchanged"]) == (len(spoilt), self._size - len(spoilt)), done
            self._append(database.rows_of_writes(spoilt))

        before = spoil()
        changes = Input(f"{len(spoilt):,} changes", ("rows=operation = 'UPDATE'",))
        shown = self.command(
            "log", changes, "/", "--recursive", "--since", before, "--limit", str(len(spoilt))
        )
        assert len(shown["versions"]) == len(spoilt)
        check(
            self.command("restore", self._documents, "/", "--recursive", "--to", before, "--yes", note=note)
        )
        check(self.method("restore", self._documents, "/", spoil(), recursive=True, approved=True))

    def _jobs(self):
        """Runs jobs on an instance of relayJobs that takes every step, and then looks at a number of jobs."""
        with (
            standing_in(Queue(), "CLOUD_TASKS_EMULATOR_HOST") as queue,
            mock.patch.dict(os.environ, TABLE_ID="remote"),
        ):
            jobs = services_for(load_settings(os.environ, FEATURES)).jobs()
            for kind, options, counted in (
                ("backfill", BackfillOptions(), "inserted"),
                ("verify", VerifyOptions(settle=0), "checked"),
            ):
                with hosting.host("relayJobs", {}, self.folder) as function:
                    job = jobs.start(jobs.plan_of(kind), ["default"], options)
                    while queue.bodies:
                        status = function.post(*events.task(queue.bodies.pop(0)))
                        assert status == 200, function.process.output()
                    used = usage.cpu_ms(function) / 1000, usage.peak_mib(function) * usage.MIB / 1e6
                    function.kill()
                found = jobs.report(jobs.get(job.id))
                assert (found["state"], found["clean"], found[counted]) == ("done", True, self._size), found
                self.record(kind, f"`{kind} --remote`, in relayJobs", self._documents, *used)

            for _ in range(count := self.scaled(10)):
                jobs.cancel(jobs.start(jobs.plan_of("verify"), ["default"], VerifyOptions()).id)
            job = jobs.start(jobs.plan_of("verify"), ["default"], VerifyOptions())
            state = Input(f"{count} jobs", (f"documents={self.services.settings.state}/{{path=**}}",))
            assert job.id in str(self.command("jobs list", state, "--limit", str(count)))
            assert self.command("jobs show", state, job.id)["state"] == "running"
            queue.bodies.clear()
            self.command("jobs resume", state, job.id)
            assert len(queue.bodies) == 1
            self.command("jobs cancel", state, job.id)
            assert jobs.get(job.id).state == "cancelled"
            assert "needs_attention" in self.command("status", state)

    def _recover(self):
        database = self._database
        paths = [*database.ordinary[::4], *database.shaped[::2]]
        backups = Input(f"{len(paths):,} backups", ("documents=backups/{path=**}",))
        with mock.patch.dict(os.environ, TABLE_ID="empty"):
            destination = str(load_settings(os.environ, FEATURES).exports["default"].changelog)

            def backup(path):
                rows = rows_for(self.services, path, None, database.fields_of(path))
                place = backup_path(self.services.settings.buffering.backup, "default", rows.event_id)
                return backup_writes(place, rows, destination, "Made up")

            def back_up():
                for some in database.portions(paths):
                    commit_all(self.services, chain.from_iterable(map(backup, some)))

            back_up()
            self.reading(backups)
            assert self.command("recover", backups)["cleared"] == len(paths)
            back_up()
            assert self.method("recover", backups, then=".cleared") == len(paths)

    def _redact(self):
        rows = self._count("TRUE")
        os.environ.update(_HIDING)
        assert "default" in self.command("hiding", self._documents)["exports"]
        receipt = self.command("redact", self._rows, "--yes")
        assert (receipt["state"], receipt["redacted"][str(self._export.changelog)]) == ("redacted", rows)
        assert self._count("data LIKE '%Mustermann%' OR old_data LIKE '%Mustermann%'") == 0

    def _prune(self):
        table, old = f"`{self._export.changelog}`", "`timestamp` < TIMESTAMP '2021-01-01'"
        for year in (2019, 2020):
            changed = f"TIMESTAMP '{year}-01-01' AS `timestamp`, CONCAT(event_id, '{year}') AS event_id"
            imports = f"operation = 'IMPORT' AND collection = 'orders' AND NOT {old}"
            self._bq.query_and_wait(
                f"INSERT {table} SELECT * REPLACE ({changed}) FROM {table} WHERE {imports}"
            )
        with mock.patch.dict(os.environ, RETENTION_DAYS="30"):
            self.command("prune", self._rows)
        assert self._count(old) == len(self._database.uids)

    def _refresh(self):
        os.environ.update(_DERIVED)
        # To fill a column of arrays, local BigQuery needs memory in the square of their length.
        (self.folder / "tables.yml").write_text("arrays: {fields: {samples: json}}")
        refreshed = self.command("refresh", self._rows, note=", the first")["exports"]["default"]
        assert refreshed["changed"] == 2 * self._size, refreshed  # The current table, and a typed one.
        assert "createdAt" in str(self.command("tables", self._rows))

        paths = [path for uid in self._database.uids[: self.scaled(5)] for path in paths_of(uid)[::2]]
        self._set_status(paths, "shipped")
        changes = Input(f"{len(paths):,} changes", ("rows=data LIKE '%\"shipped\"%'",))
        refreshed = self.command("refresh", changes)["exports"]["default"]
        assert (refreshed["changed"], refreshed["rebuilt"]) == (2 * len(paths), None), refreshed

    def _erase(self):
        count, uids = self.scaled(20), iter(self._database.uids)
        listed = self.folder / "listed.txt"

        def delete(are_people):
            """Deletes the documents of the next people. Returns their uids or paths, and their rows."""
            people = [next(uids) for _ in range(count)]
            paths = [path for uid in people for path in paths_of(uid)]
            self._append(self._database.change(dict.fromkeys(paths)))
            listed.write_text("\n".join(people if are_people else paths))
            title = f"{count:,} people" if are_people else f"{len(paths):,} paths"
            source = Input(title, ("rows=operation = 'DELETE'",))
            self.reading(source)
            return listed.read_text().split("\n"), source

        def check(state):
            assert (state, self._count("operation = 'DELETE'")) == ("erased", 0)

        check(self.command("erase", delete(False)[1], "--from-file", listed, "--yes")["state"])
        paths, source = delete(False)
        check(self.method("erase", source, paths, then=".state"))
        check(self.command("erase --person", delete(True)[1], "--from-file", listed, "--yes")["state"])
        people, source = delete(True)
        check(self.method("erase_person", source, people, then=".state"))

    def _append(self, rows):
        load(self._bq, self._export.changelog, rows)

    def _set_status(self, paths, status):
        database = self._database
        self._append(database.change({path: database.fields_of(path) | {"status": status} for path in paths}))

    def _count(self, condition):
        query = f"SELECT COUNT(*) FROM `{self._export.changelog}` WHERE {condition}"
        return next(iter(self._bq.query_and_wait(query)))[0]
