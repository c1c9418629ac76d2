"""The commands that work on a project's files: its exports, its rules and its indexes."""

import json
import os
from unittest import mock

from firestore_relay.prepare.environment import Venv
from firestore_relay.project.scaffold import write_files
from firestore_relay.settings.codebase import require_codebase
from tests.bench.scale.scenario import Input, Scenario
from tests.support.extension_project import COMMON, EXTENSION
from tests.support.released import write_released


class Codebase(Scenario):
    def run(self):
        self._exports = [f"things{n}" for n in range(2 * self.times)]
        self._collections = [f"things{n}" for n in range(20 * self.times)]
        title = f"{len(self._exports)} exports, {len(self._collections)} collections' rules"
        self._files = Input(title, ("files=*.*", "files=functions/.env"))
        root = self.folder
        for step in (self._init, self._migrate, self._upgrade):
            self.folder = root / step.__name__
            step()

    def _init(self):
        self._write_project({})
        self._command("init", ".", "--with-claims")
        self._add_exports()
        assert len(self.command("settings", self._files)["exports"]) == len(self._exports) + 1
        assert self.method("from_codebase", self._files, then=" is not None")
        self._command("setup --write")
        assert "relayIsMember" in (self.folder / "firestore.rules").read_text()

        Venv(require_codebase(self.folder)).update()  # Installing packages depends on no input.
        assert "is prepared" in self._command("prepare")
        own = {name: value for name, value in os.environ.items() if not name.endswith("_EMULATOR_HOST")}
        with mock.patch.dict(os.environ, own, clear=True):
            assert "ran" in self._command("emulate", "--free-ports", "--", "echo", "ran")

    def _migrate(self):
        self._write_project({"extensions": dict.fromkeys(self._exports, EXTENSION)})
        params = {name: f"{COMMON}COLLECTION_PATH={name}\nTABLE_ID={name}\n" for name in self._exports}
        write_files(self.folder, {f"extensions/{name}.env": text.encode() for name, text in params.items()})
        assert "Added the codebase" in self._command("migrate")

    def _upgrade(self):
        write_released(self.folder, "0.3.0")
        self._write_project(json.loads((self.folder / "firebase.json").read_text()))
        self._add_exports()
        assert "Upgraded from 0.3.0" in self._command("upgrade")

    def _command(self, line, *arguments):
        return self.command(line, self._files, *arguments, as_json=False)

    def _write_project(self, config):
        owned = "allow read, write: if request.auth.uid == resource.data.owner;"
        matches = "".join(f"    match /{name}/{{id}} {{ {owned} }}\n" for name in self._collections)
        fields = [{"fieldPath": name, "order": "ASCENDING"} for name in ("owner", "createdAt")]
        indexes = [
            {"collectionGroup": name, "queryScope": "COLLECTION", "fields": fields}
            for name in self._collections
        ]
        database = {"rules": "firestore.rules", "indexes": "firestore.indexes.json"}
        files = {
            "firebase.json": json.dumps(config | {"firestore": database}, indent=2),
            "firestore.indexes.json": json.dumps({"indexes": indexes}, indent=2),
            "firestore.rules": "rules_version = '2';\nservice cloud.firestore {\n"
            f"  match /databases/{{database}}/documents {{\n{matches}  }}\n}}\n",
        }
        self.folder.mkdir(exist_ok=True)
        write_files(self.folder, {name: text.encode() for name, text in files.items()})

    def _add_exports(self):
        with (self.folder / "functions/.env").open("a") as file:
            print(f"\nADDITIONAL_EXPORTS={','.join(self._exports)}", file=file)
            for name in self._exports:
                print(f"{name.upper()}__COLLECTION_PATH={name}\n{name.upper()}__TABLE_ID={name}", file=file)
