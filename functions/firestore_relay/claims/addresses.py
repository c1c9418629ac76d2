"""Normalises email addresses, and finds the accounts that have verified them."""

from collections import defaultdict
from collections.abc import Callable, Collection

from firestore_relay.adapters.auth import Account, Auth
from firestore_relay.claims.retry import Retry
from firestore_relay.core.addresses import plain_address


def verified_address(account: Account) -> str | None:
    """Returns the account's plain address, if it has verified one."""
    return plain_address(account.email) if account.email and account.email_verified else None


def without_addresses(path: str) -> str:
    """Masks the addresses in a path, so that it is fit for logs and our state."""
    return "/".join(f"***@{part.rpartition('@')[2]}" if "@" in part else part for part in path.split("/"))


class AddressBook:
    """Asks Auth who has verified which address. All addresses here are plain."""

    def __init__(self, auth: Callable[[], Auth], retry: Retry) -> None:
        self._auth = auth
        self._retry = retry

    def accounts(self, uids: Collection[str]) -> dict[str, Account]:
        """Returns the accounts of these users, leaving out the users who have none."""
        return self._retry(lambda: self._auth().accounts(uids))

    def users_at(self, addresses: Collection[str]) -> dict[str, list[str]]:
        """Finds the users who have verified one of these addresses, by address."""
        users = defaultdict(list)
        for uid, account in sorted(self._retry(lambda: self._auth().accounts_at(addresses)).items()):
            if address := verified_address(account):
                users[address].append(uid)
        return dict(users)
