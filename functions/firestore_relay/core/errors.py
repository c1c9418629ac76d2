"""Defines the errors that cross module boundaries. Their messages never quote a document."""


class RelayError(Exception):
    """Work failed, for a reason that the message gives in a sentence."""

    @property
    def in_full(self) -> str:
        """Returns the message for a terminal, where it may quote the user's own data. Never log it."""
        return str(self)


class SettingsError(RelayError):
    """The params, or the way a command was called, need correcting."""


class ApprovalError(RelayError):
    """The work would remove so many documents, or so much access, that a person must agree first."""

    def __init__(self, message: str, removals: int) -> None:
        super().__init__(message)
        self.removals = removals


class NewerFormatError(RelayError):
    """A stored record cannot be read by this release."""

    def __init__(self, what: str) -> None:
        super().__init__(f"{what} was written by a newer firestore-relay. Upgrade this one.")


class OverloadedError(RelayError):
    """The work was turned away before it began, and is to be delivered again."""


class ServiceError(RelayError):
    """An outside service refused a call or did not answer."""

    def __init__(self, message: str, detail: str = "") -> None:
        super().__init__(message)
        # The service's own words may quote a document: they go to the backup, never to a log.
        self.detail = detail or message

    @property
    def in_full(self) -> str:
        """Returns the message followed by the service's own words."""
        return str(self) if self.detail == str(self) else f"{self}: {self.detail}"


class ConflictError(ServiceError):
    """What we tried to create exists, or what we tried to change has changed."""


class MissingError(ServiceError):
    """The table, user, queue or index that the call needs does not exist."""


class RejectedError(ServiceError):
    """The service refused the data itself, so sending it again cannot help."""


class UnstreamableError(RejectedError):
    """The row is too large for any insert. Only a load job takes it."""


class OutageError(ServiceError):
    """A service fails every call, so a long run stopped where it can be taken up again."""


class PartitionRangeError(ServiceError):
    """BigQuery will not stream a row whose partition value is this far from today."""


class ThrottledError(ServiceError):
    """Auth is over its quota or had an internal error, so the call may pass after a wait."""


class TooLargeError(ServiceError):
    """The request is over the service's size limit."""


def is_newer(stored_version: object, known_version: int) -> bool:
    """Says whether a record's format version, as it was read, is one that this release does not know."""
    return isinstance(stored_version, int) and stored_version > known_version


def refuse_newer(what: str, stored_version: object, known_version: int) -> None:
    """Raises NewerFormatError if a later release wrote the record that `what` names."""
    if is_newer(stored_version, known_version):
        raise NewerFormatError(what)


def describe(error: BaseException) -> str:
    """Returns a description that is safe to log. Only our own messages are known to hold no user data."""
    return str(error) if isinstance(error, RelayError) else type(error).__name__
