"""Writes a team's repository: its Node functions, three instances of the extension and two projects."""

import json

from firestore_relay.project.scaffold import write_files

EXTENSION = "firebase/firestore-bigquery-export@0.3.1"
FIREBASE_JSON = {
    "functions": {"source": "functions", "runtime": "nodejs22"},
    "firestore": [{"database": "(default)", "rules": "firestore.rules"}],
    "extensions": {
        "posts": EXTENSION,
        "orders": EXTENSION,
        "people": EXTENSION,
        "mail": "firebase/mail@1.0.0",
    },
}
COMMON = """
BIGQUERY_PROJECT_ID=${param:PROJECT_ID}
DATABASE=(default)
DATABASE_REGION=eur3
DATASET_ID=firestore_export
TIME_PARTITIONING_FIELD_TYPE=omit
"""
FILES = {
    "firebase.json": "// Ours.\n" + json.dumps(FIREBASE_JSON, indent=4),
    ".firebaserc": json.dumps({"projects": {"default": "demo-dev", "live": "demo-live"}}),
    ".gitignore": "node_modules\n.env*\n",
    "firestore.rules": (
        "rules_version = '2';\nservice cloud.firestore { match /databases/{d}/documents {\n"
        "  match /posts/{id} { allow read: if true; }\n} }\n"
    ),
    "functions/package.json": json.dumps({"name": "theirs", "main": "index.js", "engines": {"node": "22"}}),
    "functions/index.js": """
const { onDocumentCreated } = require("firebase-functions/v2/firestore");
require("firebase-admin/app").initializeApp();
exports.welcome = onDocumentCreated("people/{id}", (event) =>
  event.data.ref.firestore.doc(`posts/welcome-${event.params.id}`).set({ title: "Welcome" }));
""",
    "extensions/posts.env": COMMON + "COLLECTION_PATH=posts\nTABLE_ID=posts\nBACKUP_COLLECTION=failed\n"
    "firebaseextensions.v1beta.function/maxInstances=7\n",
    "extensions/orders.env": COMMON
    + "COLLECTION_PATH=shops/{shop}/orders\nTABLE_ID=orders\nWILDCARD_IDS=true\n"
    "TABLE_PARTITIONING=DAY\nfirebaseextensions.v1beta.function/timeoutSeconds=60\n",
    "extensions/orders.env.live": "DATASET_ID=sales\nfirebaseextensions.v1beta.function/vpcConnector=inner\n",
    "extensions/people.env": COMMON + "COLLECTION_PATH=people\nTABLE_ID=People\nWILDCARD_IDS=yes\n"
    "EXCLUDE_OLD_DATA=yes\n",
    "extensions/mail.env": "SMTP=x\n",
}


def write_project(root):
    write_files(root, {name: text.encode() for name, text in FILES.items()})


def contents(root):
    files = (path for path in root.rglob("*") if path.is_file() and path.suffix != ".pyc")
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in files}
