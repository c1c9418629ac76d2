import pkgutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

import pytest
from cryptography import x509

from firestore_relay.core.late_imports import run_on_first_use

START = "from firestore_relay.core.late_imports import *; run_on_first_use(*SELDOM_USED)\n"
SIGN_AND_VERIFY = """
import sys, datetime
from google.auth import crypt, jwt
assert "cryptography.x509.base" not in sys.modules
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization as s
from cryptography.hazmat.primitives.asymmetric import rsa
key, name, now = rsa.generate_private_key(65537, 2048), x509.Name([]), datetime.datetime.now()
certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, now, now).sign(key, hashes.SHA256())
private = key.private_bytes(s.Encoding.PEM, s.PrivateFormat.PKCS8, s.NoEncryption())
token = jwt.encode(crypt.RSASigner.from_string(private), {"iat": 0, "exp": 2**40, "sub": "ann"})
print(jwt.decode(token, certificate.public_bytes(s.Encoding.PEM))["sub"])
"""


@pytest.fixture
def late(tmp_path, monkeypatch, project):
    """Gives a package that is imported but has not run. Its module `runs` counts how often it does."""
    (folder := tmp_path / project.replace("-", "_")).mkdir()
    (folder / "runs.py").write_text("count = 0")
    (folder / "__init__.py").write_text(
        "import time\nfrom . import runs\nruns.count += 1\ntime.sleep(0.05)\nanswer = 42"
    )
    monkeypatch.syspath_prepend(tmp_path)
    run_on_first_use(folder.name)
    return import_module(folder.name)


def test_a_package_runs_once_when_a_name_is_asked_for_and_other_threads_wait(late):
    assert import_module(late.__name__).runs.count == 0

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda _: late.answer, range(8))) == {42}

    assert not hasattr(late, "absent")
    assert late.runs.count == 1


def test_google_auth_still_signs_and_verifies():
    assert subprocess.check_output([sys.executable, "-c", START + SIGN_AND_VERIFY], text=True) == "ann\n"


@pytest.mark.parametrize("first", [each.name for each in pkgutil.iter_modules(x509.__path__)])
def test_a_users_code_may_import_any_part_first(first):
    script = f"import cryptography.x509.{first}\nfrom cryptography.x509 import *\nprint(Certificate.__name__)"

    assert subprocess.check_output([sys.executable, "-c", START + script], text=True) == "Certificate\n"
