"""Parses and matches collection paths with Eventarc's wildcards."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

DOCUMENT_WILDCARD = "documentId"
ANY_ID, ANY_DEPTH = "*", "**"
_MAX_SEGMENTS = 199  # Firestore nests collections 100 deep.
_WILDCARD = re.compile(r"\{\s*([A-Za-z_]\w*)\s*(?:=\s*(\*\*?)\s*)?\}", re.ASCII)


class Wildcard(NamedTuple):
    """Stands for a path segment in braces. With `many`, it is {name=**}, which spans any number of them."""

    name: str
    many: bool = False

    def __str__(self) -> str:
        return f"{{{self.name}=**}}" if self.many else f"{{{self.name}}}"


Segment = str | Wildcard


def is_legal_id(text: str) -> bool:
    """Says whether Firestore takes this as the id of a document or collection."""
    return (
        text not in ("", ".", "..")
        and "/" not in text
        and not re.fullmatch(r"__.*__", text, re.DOTALL)
        and len(text.encode()) <= 1500
    )


def is_document_path(path: str) -> bool:
    """Says whether a client could create a document at this path."""
    parts = path.split("/")
    return len(parts) % 2 == 0 and all(map(is_legal_id, parts))


class Exclusions:
    """Matches the collections that are left out, and all below them. Their segments may be * and **."""

    def __init__(self, collections: Iterable[Sequence[str]] = ()) -> None:
        self.collections = tuple(dict.fromkeys(map(tuple, collections)))
        self.literal = ["/".join(each) for each in self.collections if {ANY_ID, ANY_DEPTH}.isdisjoint(each)]
        self.has_wildcards = len(self.literal) < len(self.collections)
        # It matches the start of a path. BigQuery reads this syntax too.
        self.regex = "(" + "|".join("".join(map(_regex, each)) for each in self.collections) + ")"
        self._match = re.compile(self.regex).match if self.collections else None

    def around(self, path: str) -> str | None:
        """Returns the excluded collection in or below which the path lies, such as users/ada/presence."""
        found = self._match(path) if self._match else None
        return found[0][:-1] if found else None


class CollectionPattern:
    """Matches the path of one collection or, with wildcards, those of many.

    `document` names a wildcard for the documents' own ids, where those carry meaning.
    """

    def __init__(
        self,
        segments: Sequence[Segment],
        document: str | None = None,
        *,
        excluded: Exclusions | None = None,
        is_whole_database: bool = False,
    ) -> None:
        self.document = document
        self.excluded = excluded or Exclusions()
        self.is_whole_database = is_whole_database  # The pattern was written as **.
        self.segments = tuple(segments)
        self.wildcards = tuple(segment for segment in segments if isinstance(segment, Wildcard))
        self.any_depth = any(wildcard.many for wildcard in self.wildcards)

    @classmethod
    def parse(cls, text: str) -> "CollectionPattern":
        """Reads a path such as users/{uid}/posts. Raises ValueError with the fix."""
        pattern = cls([_segment(part) for part in text.strip("/").split("/")])
        names = [wildcard.name for wildcard in pattern.wildcards]
        if len({*names, DOCUMENT_WILDCARD}) <= len(names):
            raise ValueError(
                f"name a collection, with a different name for each wildcard: we add {{{DOCUMENT_WILDCARD}}}"
            )
        if sum(wildcard.many for wildcard in pattern.wildcards) > 1:
            raise ValueError("use at most one {name=**} wildcard")
        if not pattern.any_depth and len(pattern.segments) % 2 == 0:
            raise ValueError("this names a document; name a collection, such as posts or users/{uid}/posts")
        if len(pattern.segments) > _MAX_SEGMENTS:
            raise ValueError(f"use at most {_MAX_SEGMENTS} segments")
        return pattern

    def __str__(self) -> str:
        return ANY_DEPTH if self.is_whole_database else "/".join(map(str, self.segments))

    @property
    def documents(self) -> str:
        """Returns the document pattern of a trigger on this collection."""
        if self.is_whole_database:
            return "{document=**}"
        return f"{self}/{{{self.document or DOCUMENT_WILDCARD}}}"

    @property
    def is_open_ended(self) -> bool:
        """Says whether it has any depth and a wildcard at each end, and so can match our own collections."""
        return self.any_depth and all(isinstance(self.segments[end], Wildcard) for end in (0, -1))

    def without(self, collections: Iterable[Sequence[str]]) -> "CollectionPattern":
        """Returns the pattern that leaves these collections out too."""
        excluded = Exclusions([*self.excluded.collections, *collections])
        return CollectionPattern(
            self.segments, self.document, excluded=excluded, is_whole_database=self.is_whole_database
        )

    @property
    def names(self) -> list[str]:
        """Returns the names of all its wildcards, in order."""
        return [*(wildcard.name for wildcard in self.wildcards), *filter(None, [self.document])]

    def bound(self, values: Mapping[str, str]) -> "CollectionPattern":
        """Returns the pattern with these values in place of their wildcards."""
        segments = [values.get(s.name, s) if isinstance(s, Wildcard) else s for s in self.segments]
        return CollectionPattern(segments, self.document)

    @property
    def literal_prefix(self) -> list[str]:
        """Returns the segments before the first wildcard."""
        end = self.segments.index(self.wildcards[0]) if self.wildcards else len(self.segments)
        return [str(segment) for segment in self.segments[:end]]

    def child(self, collection: str) -> "CollectionPattern":
        """Returns the pattern of the named subcollection, under any document of this collection."""
        return CollectionPattern([*self.segments, Wildcard("id"), collection])

    def match(self, document_path: str) -> dict[str, str] | None:
        """Returns the wildcards' values, or None if the document is not in this collection or is left out."""
        if self.excluded.around(document_path):
            return None
        pairs = self._align(document_path.split("/")[:-1])
        if pairs is None or any(isinstance(ours, str) and [ours] != theirs for ours, theirs in pairs):
            return None
        found = {
            ours.name: "/".join(map(str, theirs)) for ours, theirs in pairs if isinstance(ours, Wildcard)
        }
        return found | {self.document: document_path.rpartition("/")[2]} if self.document else found

    def overlaps(self, other: "CollectionPattern") -> bool:
        """Says whether a document could be in both patterns. `other` must have a fixed depth."""
        pairs = self._align(other.segments)
        return pairs is not None and not any(
            isinstance(ours, str) and isinstance(theirs[0], str) and ours != theirs[0]
            for ours, theirs in pairs
        )

    def reaches(self, path: Sequence[str]) -> bool:
        """Says whether it can have documents in or below the path, whose segments may be * and **."""
        for segment, part in zip(self.segments, path, strict=False):
            if part == ANY_DEPTH or (isinstance(segment, Wildcard) and segment.many):
                return True
            if isinstance(segment, str) and part not in (segment, ANY_ID):
                return False
        return len(path) <= len(self.segments)

    def can_hold(self, collection: str) -> bool:
        """Says whether it overlaps the collection of this name, such as users/*/orders."""
        parts = collection.split("/")
        return self.overlaps(
            CollectionPattern([Wildcard("id") if part == ANY_ID else part for part in parts])
        )

    def _align(self, parts: Sequence[Segment]) -> list[tuple[Segment, list[Segment]]] | None:
        """Pairs each segment with the parts it stands for: one, or any number for `**`."""
        spare = len(parts) - len(self.segments)
        if spare < -1 or (spare and not self.any_depth):
            return None
        pairs, start = [], 0
        for segment in self.segments:
            width = 1 + spare if isinstance(segment, Wildcard) and segment.many else 1
            pairs.append((segment, list(parts[start : start + width])))
            start += width
        return pairs


def exported_collection(text: str) -> CollectionPattern:
    """Reads COLLECTION_PATH, in which ** alone stands for the whole database."""
    if text.strip("/") == ANY_DEPTH:
        return CollectionPattern([Wildcard("path", many=True)], is_whole_database=True)
    return CollectionPattern.parse(text)


def with_document_wildcard(text: str) -> CollectionPattern:
    """Reads a collection's path, which may end in a wildcard for its documents' ids."""
    collection, _, last = text.strip("/").rpartition("/")
    if collection.count("/") % 2 or not collection or not isinstance(document := _segment(last), Wildcard):
        return CollectionPattern.parse(text)
    pattern = CollectionPattern.parse(collection)
    if document.many or document.name in pattern.names:
        raise ValueError(
            "end in a wildcard with a name of its own and no **, as in orgs/{orgId}/members/{uid}"
        )
    return CollectionPattern(pattern.segments, document.name)


def _regex(segment: str) -> str:
    wildcards = {ANY_ID: "[^/]+/", ANY_DEPTH: "(?:[^/]+/[^/]+/)*?"}
    return wildcards.get(segment) or re.sub(r"[][\\^$.|?+(){}*]", r"\\\g<0>", segment) + "/"


def _segment(text: str) -> Segment:
    if wildcard := _WILDCARD.fullmatch(text.strip()):
        return Wildcard(wildcard[1], many=wildcard[2] == "**")
    if re.search(r"[{}*]", text):
        raise ValueError("write a wildcard as a whole segment: {name} or {name=**}")
    if text != text.strip():
        raise ValueError("remove the spaces around the slashes")
    if not is_legal_id(text):
        raise ValueError(f'Firestore does not allow the path segment "{text}"')
    return text
