import json

from tests.support.doc_examples import assert_shown

RULES = """rules_version = '2';
service cloud.firestore {
  match /databases/{database}/documents {
    match /{document=**} { allow write: if request.auth != null; }
  }
}
"""


def test_the_page_shows_what_doctor_says_of_open_rules(db, configure, cli, tmp_path):
    configure(ERP_USERS_COLLECTION="erpUsers")
    (tmp_path / "firestore.rules").write_text(RULES)
    config = {"functions": {"codebase": "firestore-relay"}, "firestore": {"rules": "firestore.rules"}}
    (tmp_path / "firebase.json").write_text(json.dumps(config))

    assert_shown("doctor.md", "firestore-relay doctor", cli("doctor", status=1).output)
