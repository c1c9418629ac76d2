"""Runs the real commands for erasures, restores and locks beside the app. They repair nothing.

Each act is a generator. It writes in the app's thread, yields a command line, and is sent that command's
report once it has run beside the app's further writes.
"""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

from tests.soak.app import SERVER
from tests.soak.check import RESTORER, UNDOER

_NEVER = datetime(9999, 1, 1, tzinfo=UTC)
_INSTANT = timedelta(microseconds=1)
_SCRIPT = "script@shop.example"
_MOST_RUNS = 60


class Desk:
    """Takes one act at a time. `command` runs a command line."""

    def __init__(self, command):
        self._command, self._pool = command, ThreadPoolExecutor(1)
        self._act = self._running = None

    def begin(self, act):
        self.finish()
        self._act = act
        self._resume(None)

    def poll(self):
        if self._running and self._running.done():
            self._resume(self._running.result())

    def finish(self):
        while self._running:
            self._resume(self._running.result())

    def _resume(self, report):
        try:
            self._running = self._pool.submit(self._command, *self._act.send(report))
        except StopIteration:
            self._running = None


class Operator:
    """Plays the operator, and notes in `facts` what the checker is to expect."""

    def __init__(self, app, database, faults, facts, *, deliver_again, accounts):
        self.restoring_to = None
        self._app, self._database, self._faults, self._facts = app, database, faults, facts
        self._deliver_again, self._accounts = deliver_again, accounts
        self._at_once = max(len(app.slots) // 2000, 1)
        # The people whose accounts are locked or deleted. They are never erased.
        self._unlucky = app.people[: 4 * self._at_once]

    def erase_people(self, position):
        """Erases people. Their documents are deleted, but every other comment is anonymised and lives on."""
        app, facts = self._app, self._facts
        uids = app.random.sample(app.people[len(self._unlucky) :], self._at_once)
        app.people = [uid for uid in app.people if uid not in uids]
        theirs = [slot for slot in app.slots.values() if slot.person in uids]
        kept = [slot for slot in theirs if slot.kind == "comments" and slot.path in self._database][::2]
        gone = [slot.path for slot in theirs if slot not in kept]
        app.anonymised.update(slot.path for slot in kept)
        app.paused.update(gone)
        writes = self._write(self._deletions(gone) | {slot.path: app.fields(slot, position) for slot in kept})
        for uid in uids:
            self._accounts.delete(uid)
        yield from _until_it_reports("erase", "--person", *uids, "--yes")
        facts.erased_people += uids
        # Retention reduces a deleted document to a DELETE row without contents. Unless its path has the
        # uid, that row names nobody, and may stay.
        bare = {
            path
            for path in gone
            if app.slots[path].person not in path
            and self._database.written.get(path, _NEVER) < facts.retention_begins
        }
        facts.erased_before |= dict.fromkeys(set(gone) - bare, _NEVER)
        facts.anonymised_at |= dict.fromkeys(bare, _NEVER)
        facts.anonymised_at |= {write.path: write.time for write in writes if write.path not in gone}
        self._deliver_again(slot.path for slot in theirs)
        self._faults.count("people erased", len(uids))

    def erase_posts(self, position):
        """Each document goes with its comments. Every other one is then created anew."""
        app = self._app
        posts = self._some("posts", 2 * self._at_once)
        below = {
            post: [path for path in app.slots if f"{path}/".startswith(f"{post}/") and path not in app.paused]
            for post in posts
        }
        paths = [path for some in below.values() for path in some]
        app.paused.update(paths)
        deleted = self._write(self._deletions(paths))[0].time
        yield from _until_it_reports("erase", *posts, "--recursive", "--yes")
        anew = [path for post in posts[::2] for path in below[post]]
        self._facts.erased_before |= dict.fromkeys(paths, _NEVER) | dict.fromkeys(anew, deleted + _INSTANT)
        self._deliver_again(paths)
        app.paused.difference_update(anew)
        self._faults.count("documents erased by path", len(paths))

    def erase_pasts(self, position):
        paths = self._some("orders", 2 * self._at_once)
        self._app.paused.update(paths)
        yield from _until_it_reports("erase", *paths, "--history-only", "--yes")
        self._facts.erased_before |= {path: self._database.written[path] for path in paths}
        self._deliver_again(paths)
        self._app.paused.difference_update(paths)
        self._faults.count("documents whose past was erased", len(paths))

    def restore(self, position):
        """A bad script changes, deletes and creates products, and the app leaves them until they are back."""
        app, database = self._app, self._database
        slots = app.of_kind("products")
        good = {slot.path: database.version(slot.path) for slot in slots}
        app.paused.update(good)
        to = self.restoring_to = datetime.now(UTC)
        spoiled = app.random.sample(slots, min(len(slots), 400))
        changes = {slot.path: (app.fields(slot, position) | {"price": 0}, _SCRIPT) for slot in spoiled}
        database.write(
            changes | {slot.path: (None, _SCRIPT) for slot in spoiled[::3] if slot.path in database}
        )
        line = ("restore", "products", "--to", to.isoformat(), "--yes")
        for run in range(_MOST_RUNS):
            report = yield line
            for path, is_right in database.follow("products", good, RESTORER).items():
                self._faults.count("documents restored")
                self._facts.restored_wrongly += [path] * (not is_right)
            # It refuses while backups of products wait, and leaves a product whose row is on its way.
            if report and (run or not report["documents"].get("unseen_change")):
                break
        else:
            raise AssertionError("The restore never ran")
        self._count_left(report)
        self.restoring_to = None
        app.paused.difference_update(good)

    def merge_and_undo(self, position):
        """A script spoils one field while the app edits another. Its damage is taken back, the app edits some
        documents again, and then that restore is undone."""
        app, database, script = self._app, self._database, f"script{position}@shop.example"
        slots = app.random.sample(app.of_kind("products"), min(len(app.of_kind("products")), 400))
        good = {slot.path: app.fields(slot, position) for slot in slots}
        app.paused.update(good)
        self.restoring_to = datetime.now(UTC)
        (first, *_) = self._write(good)
        spoiled = {path: fields | {"price": -1} for path, fields in good.items()}
        database.write({path: (fields, script) for path, fields in spoiled.items()})
        for path in list(good)[::2]:
            good[path]["n"] = spoiled[path]["n"] = position + 1
        self._write(dict(list(spoiled.items())[::2]))

        ids, merged = [], set()
        line = ("restore", "products", "--to", first.time.isoformat(), "--by", script, "--merge", "--yes")
        for run in range(_MOST_RUNS):
            report = yield line
            written = self._follow(good, RESTORER, "documents merged")
            merged |= written
            ids += [report["id"]] if report and written else []
            if report and merged and (run or not report["left"]):
                break
        else:
            raise AssertionError("The merge never wrote")
        self._count_left(report)
        self._write({path: good[path] | {"n": position + 2} for path in sorted(merged)[1::3]})

        for restore_id in dict.fromkeys(reversed(ids)):
            yield from _until_it_reports("restore", "--undo", restore_id, "--yes")
            self._follow(spoiled, UNDOER, "documents whose restore was undone")
        self.restoring_to = None
        app.paused.difference_update(good)

    def lock(self, position):
        """Some users are locked, and every other one of them is unlocked again."""
        uids = self._unlucky[::2]
        for uid in uids:
            yield from _until_it_reports("claims", "lock", uid, done=lambda report: report["disabled"])
        for uid in uids[::2]:
            yield from _until_it_reports("claims", "unlock", uid, done=lambda report: not report["disabled"])
        self._facts.locked += uids[1::2]
        self._faults.count("users locked", len(uids))

    def delete_accounts(self, position):
        """The deleted accounts' documents stay, and go on granting access."""
        for uid in self._unlucky[1::2]:
            self._accounts.delete(uid)
        self._faults.count("accounts deleted", len(self._unlucky[1::2]))
        yield from ()

    def create_accounts(self, position):
        """Every other deleted account comes back under its uid."""
        for uid in self._unlucky[1::4]:
            self._accounts.create(uid)
        self._faults.count("accounts created again", len(self._unlucky[1::4]))
        yield from ()

    def _follow(self, expected, actor, figure):
        """Makes the events of what a restore wrote to the products, and returns those paths."""
        versions = {path: self._database.version_of(path, fields) for path, fields in expected.items()}
        written = self._database.follow("products", versions, actor)
        self._facts.restored_wrongly += [path for path, is_right in written.items() if not is_right]
        self._faults.count(figure, len(written))
        return written.keys()

    def _count_left(self, report):
        """A restore may leave a document only if one of its events was dropped, or was still on its way."""
        for reason, paths in report["documents"].items():
            if reason not in ("rewritten", "created", "deleted", "unchanged", "other_actor", "absent"):
                self._faults.count(f"documents that a restore left as {reason}", len(paths))
                self._facts.left_without_cause += set(paths) - self._faults.documents_delayed

    def _some(self, kind, number):
        live = [slot.path for slot in self._app.of_kind(kind) if slot.path in self._database]
        return self._app.random.sample(live, min(number, len(live)))

    def _deletions(self, paths):
        return {path: None for path in paths if path in self._database}

    def _write(self, changes):
        self._faults.strike(changes)
        return self._database.write({path: (fields, SERVER) for path, fields in changes.items()})


def _until_it_reports(*line, done=bool):
    """Whoever meets an outage runs the command again."""
    for _ in range(_MOST_RUNS):
        if (report := (yield line)) and done(report):
            return
    raise AssertionError(f"`{line[0]}` never ran")
