"""Runs one soak: the app's writes, their events under faults, and then the checker's verdict.

Unattended, everything is on, and only upkeep repairs. Attended, there is a transform, which rules out the
comparison with Firestore, and `recover` ends the run.
"""

import json
import math
import os
import random
import subprocess
import sys
import threading
import time
import uuid
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import grpc
import psutil
import urllib3

from firestore_relay.core.logs import Alert
from firestore_relay.emulator import loopback
from firestore_relay.emulator.proxy import FaultProxy
from tests.soak import check
from tests.soak.acts import Desk, Operator
from tests.soak.app import PERSON_DATA, TABLES_FILES, App
from tests.soak.database import Database
from tests.soak.faults import Faults, FaultyQueue, FaultyTransform
from tests.soak.platform import Instance, Platform, cpu_seconds
from tests.soak.warehouse import Warehouse
from tests.support import emulators, hosting
from tests.support.grpc_proxy import firestore_proxy
from tests.support.permission_index import PermissionIndex

_LONG = 10_000  # From so many events on, there are also the faults that take many seconds to get over.
_PROGRESS_EVERY = 10_000
_ROUNDS_TO_HEAL = 15
_LAST_ACT = 0.85  # Of the run.
_EVERYTHING_ON = {
    "TYPED_DATASET": check.TYPED_DATASET,
    "RETENTION_DAYS": "1",
    "PERSON_DATA": PERSON_DATA,
    "SHOP_USERS_COLLECTION": "customerUsers",
    "SHOP_CUSTOMERS_COLLECTION": "orgs",
    "SHOP_APPROVED_IF": "data.status == 'approved' && customer.active",
    "ERP_USERS_COLLECTION": "erpUsers",
    "CLAIMS_SIGNAL_COLLECTION": check.SIGNALS,
    "REVOKE_TOKENS_ON_ACCESS_LOSS": "true",
    "FOLLOW_ACCOUNTS": "claims",
    "UPKEEP_SCHEDULE": "every 1 minutes",  # The soak keeps the clock.
    "REFRESH_EVERY": "1s",
    "AUTO_REPAIR": "rows,claims",
}


class Outcome(NamedTuple):
    findings: dict  # By check, what is wrong.
    figures: dict
    health: dict  # For each instance that is never killed, after each tenth of the events.
    cpu_seconds: dict  # By function.

    @property
    def passed(self):
        return not any(self.findings.values())


class Soak:
    """`hosts` has the variables that name the Firestore and Auth emulators."""

    def __init__(self, count, seed, folder, hosts, bigquery_url, source=hosting.SOURCE):
        self.project = f"demo-{uuid.uuid4().hex[:12]}"
        self.bigquery = emulators.bigquery_client(self.project, bigquery_url)
        with mock.patch.dict(os.environ, hosts):
            self.db = emulators.firestore_client(self.project)
        self.accounts = Accounts(hosts["FIREBASE_AUTH_EMULATOR_HOST"], self.project)
        self.facts = check.Facts()
        self._count, self._seed, self._folder, self._source = count, seed, folder, source
        self._hosts, self._bigquery_url = hosts, bigquery_url
        self._app = App(count, seed)
        self._period = min(max(count // 3000, 2), 100)  # Seconds between two runs of upkeep.
        self._stack, self._began = ExitStack(), time.monotonic()
        self._last_writes, self._health, self._cpu = {}, defaultdict(list), Counter()
        self._desks, self._kill_next_upkeep = [], False

    def attended(self):
        self.facts.transformed = True
        with self._stack:
            self.faults = Faults(self._app.schedule, self._seed, may_drop=False)
            self._connect(
                TRANSFORM_FUNCTION=self._serve(FaultyTransform(self.faults)), UPKEEP_SCHEDULE="NONE"
            )
            self._command("provision")
            self._write_all(self._spread(self._export_mishaps(), 3))
            self._end_faults()
            self.faults.count("rows added by recover", self._command("recover")["inserted"])
            self._warehouse.flush()
        return self._outcome({"lost": self.checker.lost()})

    def unattended(self):
        self._source = hosting.as_uploaded(self._source, self._folder / "functions")  # It gets a tables.yml.
        with self._stack:
            self.faults = Faults(self._app.schedule, self._seed, may_drop=True)
            steps = str(max(len(self._app.slots) // 4, 50))
            self._connect(**_EVERYTHING_ON, JOB_STEP_DOCUMENTS=steps, **self._checks_every(3 * self._period))
            self._deploy()
            acts = self._acts()
            mishaps = self._spread(self._all_mishaps(), max(math.isqrt(self._count) // 6, 6))
            edits = self._spread([partial(self._edit_tables, text) for text in TABLES_FILES], 5)
            with self._scheduler():
                self._write_all(mishaps + acts + edits)
                self._edit_tables(TABLES_FILES[-1])
                self._end_faults()
            findings = self._heal()
        return self._outcome(findings)

    def _connect(self, **params):
        firestore_host = self._hosts["FIRESTORE_EMULATOR_HOST"]
        firestore = self._stack.enter_context(firestore_proxy(firestore_host))
        firestore.refuses = self.faults.firestore
        auth = FaultProxy(f"http://{self._hosts['FIREBASE_AUTH_EMULATOR_HOST']}")
        auth.rule = self.faults.auth
        self._warehouse = Warehouse(
            self._bigquery_url, self.bigquery, self.faults, is_long=self._count >= _LONG
        )
        self._env = params | {
            "GCLOUD_PROJECT": self.project,
            "COLLECTION_PATH": "**",
            "AUDIT_COLUMNS": "true",
            "BACKUP_COLLECTION": check.BACKUPS,
            "FIRESTORE_EMULATOR_HOST": firestore.host,
            "FIREBASE_AUTH_EMULATOR_HOST": self._serve(auth).removeprefix("http://"),
            "BIGQUERY_EMULATOR_HOST": self._serve(self._warehouse),
        }
        self._platform = Platform(self.faults, self._env, self._folder, self._source)
        queue = self._serve(FaultyQueue(self.faults, self._platform))
        self._env["CLOUD_TASKS_EMULATOR_HOST"] = queue.removeprefix("http://")
        self._stack.callback(self._platform.close)
        self._journal = self._stack.enter_context((self._folder / "journal.jsonl").open("wb"))
        channel = self._stack.enter_context(grpc.insecure_channel(firestore_host))
        permissions = ((slot.person, slot.path) for slot in self._app.of_kind("customerUsers"))
        firestore.answers = PermissionIndex(channel, permissions)
        self._database = Database(channel, self.project, self._journal, self._hand_over)

    def _checks_every(self, seconds):
        every, settle = f"{seconds}s", str(max(seconds // 10, 1))
        return {"VERIFY_EVERY": every, "CLAIMS_AUDIT_EVERY": every, "VERIFY_SETTLE_SECONDS": settle}

    def _deploy(self):
        """The first run of upkeep provisions, and its audit finds no claims from before the deploy."""
        source = {"FUNCTION_SOURCE": str(Path(__file__).with_name("short_calendar.py")), "PYTHONPATH": "."}
        self._upkeep = Instance("upkeep", self._env | source, self._folder, self._source)
        self._platform.instances.append(self._upkeep)
        self._operator = Operator(
            self._app,
            self._database,
            self.faults,
            self.facts,
            deliver_again=self._deliver_again,
            accounts=self.accounts,
        )
        for uid in self._app.people:
            self.accounts.create(uid)
        self.accounts.announce = self._platform.send_account_event
        self.faults.active = False
        self._run_upkeep()
        self._platform.drain()
        self.faults.active = True

    def _acts(self):
        """Plans each act's position. Erasures follow one another, and restores and locks run beside them."""
        operator, rounds = self._operator, min(self._count // 100_000 + 1, 4)
        erasures = [operator.erase_people, operator.erase_posts, operator.erase_pasts] * rounds
        restores = [operator.restore, operator.merge_and_undo] * min(rounds, 3)
        accounts = [operator.delete_accounts, operator.lock, operator.create_accounts]
        self._desks, acts = [Desk(self._confirmed) for _ in range(3)], []
        for desk, its_acts in zip(self._desks, (erasures, restores, accounts), strict=True):
            for number, act in enumerate(its_acts, 1):
                position = int(self._count * _LAST_ACT * (number + 0.5) / (len(its_acts) + 1))
                acts.append((position, partial(desk.begin, act(position))))
        return acts

    def _edit_tables(self, text):
        """The functions and the operator's commands both get the new file."""
        for folder in (self._source, self._folder):
            (folder / "tables.new").write_text(text)
            (folder / "tables.new").replace(folder / "tables.yml")
        self.faults.count("edits of tables.yml")

    def _export_mishaps(self):
        platform = self._platform
        return [
            self._kill(platform.triggers[1]),
            self._outage("BigQuery"),
            self._kill(platform.row_workers[1]),
        ]

    def _all_mishaps(self):
        permissions, customers, *_ = self._platform.claims_triggers.values()
        quick = [
            *self._export_mishaps(),
            self._outage("Auth"),
            self._kill(permissions),
            self._outage("Cloud Tasks"),
        ]
        # After these two, the next refresh may have to wait 40 s for the lock of the last.
        slow = [
            self._outage("Firestore"),
            partial(setattr, self, "_kill_next_upkeep", True),
            self._kill(customers),
        ]
        return quick + slow * (self._count >= _LONG)

    def _kill(self, instance):
        def kill():
            instance.kill()
            self.faults.count(f"kills of {instance.target}")

        return kill

    def _outage(self, service):
        return partial(self.faults.begin_outage, service, min(self._period / 4, 4))

    def _spread(self, mishaps, number):
        positions = (self._count * n // (number + 1) for n in range(1, number + 1))
        return list(zip(positions, cycle(mishaps), strict=False))

    def _write_all(self, happenings):
        app, database, changes, due = self._app, self._database, {}, defaultdict(list)
        tenths = [(self._count * n // 10 - 1, self._note_health) for n in range(1, 11)]
        progress = [(n, partial(self._say, f"{n:,} events")) for n in range(0, self._count, _PROGRESS_EVERY)]
        for position, happening in (*happenings, *tenths, *progress):
            due[position].append(happening)
        for position, planned in enumerate(app.schedule):
            if len(changes) >= min(len(app.slots) // 8, 200) or position in due:
                self._platform.wait_for_room()
                database.write(changes)
                changes = {}
                for happening in (*(desk.poll for desk in self._desks), *due.get(position, ())):
                    happening()
            self.faults.pass_position(position, planned.path)
            slot = app.slot_at(position)
            if slot.path in changes:
                database.write(changes)
                changes = {}
            changes[slot.path] = app.change(slot, position, slot.path in database)
        database.write(changes)
        for desk in self._desks:
            desk.finish()

    def _hand_over(self, write):
        kind = getattr(self.faults.fate_of(write), "kind", None)
        if kind == "dropped without trace":
            return False
        if kind in ("delivered late", "delivered twice"):
            self._platform.send(write, delay=random.uniform(0.1, self._period / 2))
        if kind != "delivered late":
            self._platform.send(write)
        self._last_writes[write.path] = (*self._last_writes.get(write.path, ())[-1:], write)
        return True

    def _deliver_again(self, paths):
        """Delivers each document's last two events again, as if their acknowledgements had been lost."""
        for write in (write for path in paths for write in self._last_writes.get(path, ())):
            self._platform.send(write, delay=random.uniform(0.1, self._period / 2))
            self.faults.count("events delivered again after their erasure")

    def _end_faults(self):
        self._platform.drain()
        self._warehouse.flush()
        self.faults.active = False
        self._journal.close()
        self.facts.live = {path: self._database.written[path] for path in self._database}
        journal = Path(self._journal.name)
        self.checker = check.Checker(self.bigquery, self.db, self.accounts.claims, self.facts, journal)

    @contextmanager
    def _scheduler(self):
        def tick():
            wait = self._period
            while not ended.wait(wait):
                began = time.monotonic()
                self._run_upkeep()
                wait = max(began + self._period - time.monotonic(), 0)

        ended = threading.Event()
        with ThreadPoolExecutor(1) as pool:
            ticking = pool.submit(tick)
            try:
                yield
            finally:
                ended.set()
        ticking.result()

    def _run_upkeep(self):
        """Retention lasts two periods, and longer while a restore is to go back further."""
        begins = datetime.now(UTC) - timedelta(seconds=2 * self._period)
        self.facts.retention_begins = begins = min(begins, self._operator.restoring_to or begins)
        killer = threading.Timer(random.uniform(0.5, min(self._period, 20)), self._kill(self._upkeep))
        if self._kill_next_upkeep and self.faults.happens("runs of upkeep that are to be killed", 0.5):
            killer.start()
        self._kill_next_upkeep = False
        self._upkeep.acknowledges({"x-retention-begins": begins.isoformat()}, b"")
        killer.cancel()
        self.faults.count("runs of upkeep")

    def _heal(self):
        """Upkeep runs again and again, with its checks always due, until the checker finds nothing."""
        self._say("All events are delivered")
        self._upkeep.kill()
        self._upkeep.env |= self._checks_every(1)
        for round_ in range(1, _ROUNDS_TO_HEAL + 1):
            self.faults.count("runs of upkeep after the last event")
            self._run_upkeep()
            self._platform.drain()
            self._warehouse.flush()
            findings = {}
            for name, find in self.checker.findings().items():
                findings[name] = find()
                if findings[name] and round_ < _ROUNDS_TO_HEAL:
                    self._say(f"{name}: {len(findings[name]):,}, such as {findings[name][0]}")
                    break
            else:
                return findings
            time.sleep(self._period / 5 * (round_ > 2))
        raise AssertionError("unreachable")

    def _outcome(self, findings):
        for instance in self._platform.instances:
            self._cpu[instance.target] += instance.cpu_seconds
        figures = {
            "events": self._database.count,
            "documents": len(self._last_writes.keys() | self.faults.documents_hit),
            "documents with a fault of their own": len(self.faults.documents_hit),
            **dict(sorted(self.faults.counts.items())),
            **self.checker.figures(),
            "repairs that asked for approval": self._times_logged(Alert.REPAIR_NEEDS_APPROVAL),
            "jobs that failed": self._times_logged(Alert.JOB_FAILED),
        }
        return Outcome(findings, figures, self._health, self._cpu)

    def _times_logged(self, message):
        return sum(log.read_bytes().count(f'"{message}"'.encode()) for log in self._folder.glob("*.log"))

    def _note_health(self):
        for instance in (self._platform.triggers[0], self._platform.row_workers[0]):
            self._health[instance.target].append(instance.health())

    def _say(self, text):
        print(
            f"{datetime.now(UTC):%H:%M:%S} {time.monotonic() - self._began:5.0f} s  {text}", file=sys.stderr
        )

    def _serve(self, answer):
        return self._stack.enter_context(loopback.serve(answer))

    def _confirmed(self, *line):
        """An operator whose command fails waits a little before the next."""
        report = self._command(*line)
        if not report:
            self.faults.count(f"runs of {line[0]} that failed or refused")
            time.sleep(self._period / 4)
        return report

    def _command(self, *line):
        """Returns the command's report, or None if it failed without one."""
        with (self._folder / "commands.log").open("ab") as log:
            command = [sys.executable, "-m", "firestore_relay", *line, "--json"]
            process = psutil.Popen(
                command, env=os.environ | self._env, cwd=self._folder, stdout=subprocess.PIPE, stderr=log
            )
            with process:
                report = process.stdout.read()
                self._cpu["commands"] += cpu_seconds([process])
            log.write(f"{datetime.now(UTC)} {' '.join(line)} ".encode() + report)
        return json.loads(report) if report else None


class Accounts:
    """The app's accounts on the Auth emulator. `announce` sends the event of a new or a deleted one."""

    def __init__(self, host, project):
        self.announce = lambda kind, uid: None
        self._url = f"http://{host}/identitytoolkit.googleapis.com/v1/projects/{project}/accounts"

    def create(self, uid):
        user = {"localId": uid, "customAttributes": json.dumps(check.OTHERS_CLAIMS)}
        self._call("POST", ":batchCreate", json={"users": [user]})
        self.announce("created", uid)

    def set_claims(self, uid, claims):
        self._call("POST", ":update", json={"localId": uid, "customAttributes": json.dumps(claims)})

    def delete(self, uid):
        self._call("POST", ":delete", json={"localId": uid})
        self.announce("deleted", uid)

    def claims(self):
        users = self._call("POST", ":query", json={})["userInfo"]
        return {user["localId"]: json.loads(user.get("customAttributes", "{}")) for user in users}

    def _call(self, method, suffix, **request):
        headers = {"Authorization": "Bearer owner", "Connection": "close"}
        reply = urllib3.request(method, self._url + suffix, headers=headers, timeout=60, **request)
        assert reply.status == 200, reply.data
        return reply.json()
