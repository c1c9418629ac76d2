"""Defines `Param`, and the sections into which params are sorted."""

from collections.abc import Callable, Mapping
from enum import StrEnum
from types import ModuleType
from typing import Any, Generic, Literal, TypeVar

T = TypeVar("T")
# A new codebase has the export, the claims or both turned on, and always what is common to them.
Part = Literal["export", "claims", "common"]

# Cloud Functions sends this many requests at once to an instance with one vCPU.
CONCURRENCY = 80


class Section(StrEnum):
    """Lists the headings of .env and of the reference, in order."""

    EXPORT = "Each export"
    PRIVACY = "Each export: personal data"
    WAREHOUSE = "Each export: current state and retention"
    ALL_EXPORTS = "All exports"
    CLAIMS = "Claims"
    UPKEEP = "Upkeep and jobs"
    DEPLOYMENT = "Deployment"

    @property
    def per_export(self) -> bool:
        """Says whether the section's params can be set with an export's prefix."""
        return self in (Section.EXPORT, Section.PRIVACY, Section.WAREHOUSE)


class Param(Generic[T]):
    """Defines one line of .env, from which its validation, comment and row in docs/params.md follow.

    `starter` gives the value that `init` writes into .env for each part that it turns on. An empty value
    shows the default. The values of several parts are joined into a list.
    """

    def __init__(
        self,
        name: str,
        parse: Callable[[str], T],
        default: str,
        description: str,
        *,
        section: Section = Section.DEPLOYMENT,
        starter: Mapping[Part, str] | None = None,
    ) -> None:
        self.name = name
        self.parse = parse
        self.default = default
        self.description = description
        self.section = section
        self.starter = starter or {}


def declared_in(*modules: ModuleType) -> tuple[Param[Any], ...]:
    """Returns the params that these modules define, in order."""
    return tuple(value for module in modules for value in vars(module).values() if isinstance(value, Param))
