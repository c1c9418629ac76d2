"""A command calls Firestore as it would in the cloud: over TLS, and with a key that it signs with."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
from google.cloud.firestore_v1.types import BatchGetDocumentsResponse

from firestore_relay.emulator.loopback import Response
from firestore_relay.emulator.ports import HOST
from tests.support.grpc_proxy import FirestoreProxy
from tests.support.tls import key_and_certificate

# It loads a command first, so that Google's modules run as late as they do there.
SCRIPT = """
import sys
from firestore_relay.__main__ import main
main.get_command(None, "backfill")

import google.auth
from google.oauth2.service_account import Credentials
from firestore_relay.adapters.endpoints import Endpoint
from firestore_relay.adapters.firestore.client import Firestore

url, token_uri = sys.argv[1:]
account = {"client_email": "ci@demo-shop.example", "token_uri": token_uri, "private_key": sys.stdin.read()}
Credentials._is_regional_access_boundary_lookup_required = lambda self: False  # That would ask Google.
google.auth.default = lambda scopes: (Credentials.from_service_account_info(account, scopes=scopes), None)
print(Firestore(Endpoint("Firestore", url, google=True), "demo-shop", "(default)").now().year)
"""


def test_it_sends_the_token_of_a_service_account(serve, tmp_path):
    def answer(method, request, metadata):
        tokens.append(dict(metadata)["authorization"])
        reply = {"missing": "projects/p/databases/d/documents/a/b", "read_time": {"seconds": 2**30}}
        return [BatchGetDocumentsResponse.serialize(reply)]

    tokens, (key, certificate), firestore = [], key_and_certificate(), FirestoreProxy(None)
    firestore.answers = answer
    (roots := tmp_path / "roots.pem").write_bytes(certificate)
    login = serve(lambda request: Response.of(200, {"access_token": "granted", "expires_in": 999}))
    server = grpc.server(ThreadPoolExecutor(1), [firestore])
    port = server.add_secure_port(f"{HOST}:0", grpc.ssl_server_credentials([(key, certificate)]))
    server.start()
    try:
        printed = subprocess.check_output(
            [sys.executable, "-c", SCRIPT, f"https://{HOST}:{port}", login.url],
            input=key,
            env=os.environ | {"GRPC_DEFAULT_SSL_ROOTS_FILE_PATH": str(roots)},
        )
    finally:
        server.stop(None).wait()

    assert (printed, tokens) == (b"2004\n", ["Bearer granted"])
