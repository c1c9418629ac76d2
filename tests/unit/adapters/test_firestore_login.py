"""A command calls Firestore as it would in the cloud: over TLS, and with a key that it signs with."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import grpc
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from google.cloud.firestore_v1.types import BatchGetDocumentsResponse

from firestore_relay.emulator.loopback import Response
from firestore_relay.emulator.ports import HOST
from tests.support.grpc_proxy import FirestoreProxy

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


def key_and_certificate():
    key, now = rsa.generate_private_key(65537, 2048), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=stand-in")
    times = now - timedelta(days=1), now + timedelta(days=1)
    address = x509.SubjectAlternativeName([x509.IPAddress(ip_address(HOST))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, *times).add_extension(address, False)
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return private, builder.sign(key, hashes.SHA256()).public_bytes(Encoding.PEM)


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
