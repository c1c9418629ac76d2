"""What `prepare` checks. The trial of the rules and the venv are faked here, and real in test_deploy.py."""

import json

import pytest

from firestore_relay.adapters.endpoints import Endpoint
from firestore_relay.doctor import rules
from firestore_relay.emulator import tools
from firestore_relay.emulator.exposure.trial import Exposure
from firestore_relay.emulator.loopback import Response
from firestore_relay.prepare import command
from firestore_relay.prepare.deploy_flags import DeployFlags
from firestore_relay.prepare.environment import Venv
from firestore_relay.services import Services
from tests.support.stand_ins import StandIn

RULES = "service cloud.firestore {\n  match /databases/{database}/documents {\n  }\n}\n"


class Google(StandIn):
    location = "eur3"

    def behave(self, request):
        source = {"files": [{"content": "// open"}]}
        return Response.of(200, {"locationId": self.location, "rulesetName": "rules", "source": source})


@pytest.fixture
def tried(monkeypatch):
    """Collects the names of the rules that are tried. Rules with the word "open" let a user in."""
    names = []

    def try_rules(settings, file):
        names.append(file.name)
        return [Exposure("Anyone can become staff.", "Close it.")] * ("// open" in file.text)

    monkeypatch.setattr(rules, "try_rules", try_rules)
    return names


@pytest.fixture
def shop(cli, tried, tmp_path, monkeypatch):
    (tmp_path / "firebase.json").write_text(json.dumps({"firestore": {"rules": "firestore.rules"}}))
    (tmp_path / "firestore.rules").write_text(RULES)
    cli("init", ".", "--with-claims")
    (tmp_path / "functions/venv/firestore-relay").mkdir(parents=True)
    monkeypatch.setattr(Venv, "update", lambda _: None)
    monkeypatch.setattr(tools, "local_bigquery", lambda: None)
    monkeypatch.setenv("GCLOUD_PROJECT", "demo-shop")
    monkeypatch.setenv("CLOUDSDK_CONFIG", str(tmp_path))
    monkeypatch.delenv("GOOGLE_APPLICATION_CREDENTIALS", raising=False)
    return tmp_path


@pytest.fixture
def deploy(shop, cli, monkeypatch):
    def hook(*flags, status=0, **params):
        monkeypatch.setenv("RESOURCE_DIR", str(shop / "functions"))
        monkeypatch.setattr(command, "running_deploy", lambda: DeployFlags.of(["firebase", "deploy", *flags]))
        (shop / "functions/.env.demo-shop").write_text("".join(f"{k}={v}\n" for k, v in params.items()))
        return cli("prepare", status=status).stderr

    return hook


@pytest.fixture
def google(shop, serve, monkeypatch):
    api = serve(Google())
    (shop / "application_default_credentials.json").touch()
    monkeypatch.setattr(Services, "endpoint", lambda _, service: Endpoint(service.title, api.url, False))
    return api


def test_the_rules_are_tried_again_only_when_they_or_the_params_change(deploy, shop, tried):
    assert "out of date" not in deploy() + deploy()
    assert len(tried) == 1

    assert "out of date. Run `firestore-relay setup --write --project demo-shop`" in deploy(
        STATE_COLLECTION="state"
    )
    (shop / "firestore.rules").write_text(RULES + "// open")
    for _ in range(2):
        assert "Anyone can become staff. Close it." in deploy(status=1)
    assert len(tried) == 4


@pytest.mark.parametrize(
    ("flags", "released"),
    [
        (["--only", "functions,firestore"], True),
        (["--only=firestore:rules,functions:firestore-relay"], True),
        (["--only", "functions,firestore:(default):rules"], True),
        (["--except", "hosting"], True),
        (["--only", "functions:firestore-relay"], False),
        (["--only", "functions,firestore:indexes,firestore:logs"], False),
        (["--except=hosting,firestore"], False),
    ],
)
def test_it_tries_the_rules_that_will_hold_after_this_deploy(flags, released, deploy, google, tried):
    deploy(*flags, status=0 if released else 1, DATABASE_REGION="eur3")
    assert tried == ["firestore.rules" if released else "the deployed rules"]


@pytest.mark.parametrize(
    ("only", "is_ours"),
    [
        ("functions:welcome", False),
        ("functions:default:welcome,hosting", False),
        ("functions:welcome,functions:firestore-relay:upkeep", True),
        ("hosting,functions", True),
    ],
)
def test_it_does_not_stop_a_deploy_of_the_users_own_functions(only, is_ours, deploy):
    deploy("--only", only, status=2 if is_ours else 0, THREADS="many")


def test_a_deploy_with_another_config_has_that_files_rules_tried(deploy, shop, tried):
    (shop / "live.json").write_text(json.dumps({"firestore": {"rules": "live.rules"}}))
    (shop / "live.rules").write_text(RULES + "// open")

    deploy("--config", "../shop/live.json", status=1)

    assert tried == ["live.rules"]


def test_rules_that_cannot_be_seen_stop_the_claims_and_not_the_export(deploy, shop, cli, monkeypatch):
    no_claims = {"SHOP_USERS_COLLECTION": "", "ERP_USERS_COLLECTION": ""}
    assert "functions:firestore-relay,firestore:rules" in deploy("--only", "functions", status=1)

    config = json.loads((shop / "firebase.json").read_text())
    (shop / "firebase.json").write_text(json.dumps({"functions": config["functions"]}))
    assert "`firebase init firestore" in deploy(status=1)
    monkeypatch.delenv("RESOURCE_DIR")
    cli("prepare", status=1)
    assert "were not tried" in cli("prepare", "--project", "demo-firestore-relay").stderr
    assert "were not tried" in deploy(**no_claims)


def test_bad_params_stop_it_and_the_shell_does_not_count(deploy, monkeypatch):
    monkeypatch.setenv("MAX_INSTANCES", "many")
    deploy()
    assert 'THREADS="4"' in deploy(THREADS="4", status=2)


@pytest.mark.parametrize(("location", "status"), [("nam5", 0), ("EUR3", 2), ("us-east1", 2), ("me-west1", 0)])
def test_another_region_than_the_databases_stops_it_unless_that_one_has_no_queues(
    location, status, deploy, shop
):
    config = shop / "firebase.json"
    config.write_text(config.read_text().replace('"rules":', f'"location": "{location}", "rules":'))

    assert (f"Set DATABASE_REGION={location}" in deploy(status=status)) == bool(status)


def test_with_credentials_firestore_is_asked_once_for_the_region(deploy, google):
    assert "Firestore says that the database (default) is in eur3" in deploy(status=2)
    deploy(DATABASE_REGION="europe-west1")
    assert len(google.requests) == 1


def test_a_database_that_was_created_anew_elsewhere_does_not_stop_the_deploy(deploy, google):
    deploy(status=2)
    google.location = "nam5"
    deploy()
