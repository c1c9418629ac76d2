"""Finds each param's effective value, and the file that set it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from firestore_relay.settings import params
from firestore_relay.settings.reader import DEFAULT_EXPORT, Reader


class Layers(NamedTuple):
    """Holds the files, environment and flags that set params for a project."""

    project: str
    entries: Mapping[str, Mapping[str, str]]  # The key names the layer. A later layer wins.

    @property
    def environment(self) -> dict[str, str]:
        """Returns the entries of all layers, merged."""
        merged = {key: value for layer in self.entries.values() for key, value in layer.items()}
        return merged | {"GCLOUD_PROJECT": self.project}


class Resolved(NamedTuple):
    """Gives a param's value as text, and the layer that set it."""

    value: str
    origin: str


def resolve(layers: Layers, export: str | None, known: Sequence[params.Param[Any]]) -> dict[str, Resolved]:
    """Returns the params of that export by their plain names, or the shared params if `export` is None."""
    read = Reader(layers.environment, layers.project).for_export(export or DEFAULT_EXPORT)
    # The plain DATABASE is also where the backups, the state and the claims' documents are.
    chosen = (
        [param for param in known if param.section.per_export]
        if export
        else [params.DATABASE, *(p for p in known if not p.section.per_export)]
    )
    resolved = {}
    for param in chosen:
        key = read.key(param)
        origins = [origin for origin, layer in layers.entries.items() if key in layer]
        resolved[param.name] = Resolved(_text(read, param), origins[-1] if origins else "default")
    return resolved


def _text(read: Reader, param: params.Param[Any]) -> str:
    """Returns a plain value as it was understood (`yes` becomes true), and any other as it was written."""
    value = read(param)
    if param is params.BIGQUERY_PROJECT_ID:
        return str(value or read.project)
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str | int):
        return str(value)
    return read.text(param) or param.default
