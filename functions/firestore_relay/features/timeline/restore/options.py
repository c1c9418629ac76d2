"""Defines a restore's options, and spells them as command lines."""

from datetime import datetime

import msgspec

from firestore_relay.changelog.partition import format_timestamp
from firestore_relay.core.wording import command_line
from firestore_relay.features.timeline.fields import field_name
from firestore_relay.features.timeline.selection import Selection
from firestore_relay.settings.values import FieldPath


class RestoreOptions(msgspec.Struct, frozen=True):
    """Holds the flags of `restore`, with their times worked out."""

    paths: list[str]
    to: datetime  # For an undo, when the restore that it takes back began.
    began: datetime  # By Firestore's clock. Later rows are not read, so that all steps see the same past.
    recursive: bool = False
    by: str | None = None
    guess: bool = False
    partial: bool = False
    writes: bool = False
    # The id of the restore that it takes back. A job of release 0.3.0 has True, since that had no ids.
    undoes: str | bool = False
    export: str | None = None
    fields: list[FieldPath] = []
    merge: bool = False
    expired: bool = False
    unhashed: bool = False
    id: str | None = None  # The id of its record. A dry run has none, nor has a job of release 0.3.0.

    @property
    def selections(self) -> list[Selection]:
        """Returns a selection for each path."""
        return [Selection(path, self.recursive) for path in self.paths]

    def command(self, project: str) -> str:
        """Returns the command line that runs this restore."""
        words = ["--undo", str(self.undoes)] if self.undoes else ["--to", format_timestamp(self.to)]
        words += ["--by", self.by] if self.by else []
        words += [word for path in self.fields for word in ("--field", field_name(path))]
        return self._command(project, *self._selection_words(), *words, *self._switches("merge"))

    def undo_command(self, project: str, restore_id: str) -> str:
        """Returns the command line that takes this restore back."""
        return self._command(project, "--undo", restore_id)

    def log_command(self) -> str:
        """Returns the command line that shows who has changed its documents since that time."""
        return command_line(
            "firestore-relay", "log", *self._selection_words(), "--since", format_timestamp(self.to)
        )

    def _selection_words(self) -> list[str]:
        # Slashes keep an id's outer spaces, and keep it from being read as a flag.
        paths = [f"/{path}/" if path != path.strip().lstrip("-") else path or "/" for path in self.paths]
        return [*paths, *self._switches("recursive"), *(["--export", self.export] if self.export else [])]

    def _command(self, project: str, *words: str) -> str:
        allowances = self._switches("guess", "partial", "expired", "unhashed")
        ending = ["--project", project, *(["--yes"] if self.writes else [])]
        return command_line("firestore-relay", "restore", *words, *allowances, *ending)

    def _switches(self, *names: str) -> list[str]:
        return [f"--{name}" for name in names if getattr(self, name)]
