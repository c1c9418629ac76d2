"""What main.py declares, with a user's options, as the Firebase SDK describes it."""

import pytest
from firebase_functions.options import RateLimits
from firebase_functions.private import manifest

from firestore_relay import Functions, SettingsError
from firestore_relay.project.reference import starters
from firestore_relay.settings.deployment import deployed_functions, needs_of
from tests.support import events, hosting
from tests.support.deploying import discover

ORDERS = {"ADDITIONAL_EXPORTS": "orders", "ORDERS__COLLECTION_PATH": "orders", "ORDERS__TABLE_ID": "orders"}
MAIN = (hosting.SOURCE / "main.py").read_text()


@pytest.fixture
def endpoints(configure):
    def declared(edits=None, **params):
        configure(**starters() | params)
        text = MAIN
        for name, options in (edits or {}).items():
            text = text.replace(f"{name}()\n", f"{name}({options})\n")
        return discover(text, RateLimits=RateLimits)

    return declared


def test_main_py_declares_every_function_that_the_params_can_turn_on(endpoints, configure):
    more = {"ERP_ACTIVE_IF": "data.active", "USER_CLAIMS_COLLECTION": "people", "USER_CLAIMS_FIELDS": "plan"}

    found = endpoints(**more, **ORDERS, SHOP_CUSTOMERS_COLLECTION="orgs")

    assert found.keys() == {function.name for function in deployed_functions(configure().settings)}
    assert len(found) == 13
    assert found["export_to_bigquery"].eventTrigger["eventType"].endswith(".written.withAuthContext")


def test_an_end_date_deploys_the_trigger_for_updates_and_lets_whoever_sets_claims_send_tasks(configure):
    settings = configure(**starters(["claims"]), CLAIMS_EXPIRY_FIELD="until").settings
    needs = {
        function.name: {need.permission for need in needs_of(function, settings, "relay@example.com")}
        for function in deployed_functions(settings)
    }
    assert "on_erp_user_document_updated" in needs
    assert all(each >= {"cloudtasks.tasks.create", "run.routes.invoke"} for each in needs.values())


def test_only_upkeep_and_jobs_write_to_the_typed_dataset(configure):
    settings = configure(**starters(["export"]) | {"TYPED_DATASET": "app"}).settings
    assert {
        function.name
        for function in deployed_functions(settings)
        for need in needs_of(function, settings, "relay@example.com")
        if str(need.resource).endswith("/datasets/app")
    } == {"relayJobs", "upkeep"}


def test_a_managed_account_is_declared_with_the_roles_of_the_features_that_are_on(endpoints, capsys):
    def declared(**params):
        found = endpoints(**params)
        assert not any(isinstance(each.serviceAccountEmail, str) for each in found.values())
        return manifest.manifest_to_spec_dict(manifest.ManifestStack(endpoints={})).get("requiredRoles")

    both = declared(SERVICE_ACCOUNT="managed")
    assert {role.removeprefix("roles/") for role in both} == {
        *("datastore.user", "firebaseauth.admin", "bigquery.dataEditor", "bigquery.jobUser"),
        *("cloudtasks.enqueuer", "iam.serviceAccountUser", "run.invoker", "eventarc.eventReceiver"),
    }
    assert declared(SERVICE_ACCOUNT="") is None
    assert "gcloud" not in capsys.readouterr().out
    assert declared(BIGQUERY_PROJECT_ID="demo-far") == [role for role in both if "bigquery" not in role]
    assert "add-iam-policy-binding demo-far --role roles/bigquery.jobUser" in capsys.readouterr().out
    with pytest.raises(SettingsError, match="refuses beside"):
        endpoints({"Functions": "service_account='mine@'"})


def test_a_decorators_options_win_over_those_for_all_which_win_over_the_params(endpoints):
    edits = {
        "Functions": "memory=512, labels={'team': 'data'}, min_instances=1",
        "on_exported_document_written": "memory=4096, secrets=['SLACK'], retry=False",
        "on_row_dispatched": "rate_limits=RateLimits(max_concurrent_dispatches=7)",
    }

    found = endpoints(edits, MEMORY="2048", MAX_INSTANCES="9", HASH_FIELDS="email", **ORDERS)

    for name in ("export_to_bigquery", "export_orders_to_bigquery"):
        trigger = found[name]
        assert (trigger.availableMemoryMb, trigger.minInstances, trigger.maxInstances) == (4096, 1, 9)
        assert [secret["key"] for secret in trigger.secretEnvironmentVariables] == ["SLACK", "HASH_KEY"]
        assert trigger.eventTrigger["retry"] is False
    assert not found["refresh_claims"].secretEnvironmentVariables
    assert (found["upkeep"].availableMemoryMb, found["upkeep"].minInstances == 1) == (512, False)
    assert found["upkeep"].labels.keys() == {"team", "firestore-relay-version"}
    limits = found["syncBigQuery"].taskQueueTrigger["rateLimits"]
    assert limits == {"maxConcurrentDispatches": 7, "maxDispatchesPerSecond": 100}


@pytest.mark.parametrize(
    ("options", "fix"),
    [("region='asia-east1'", "set DATABASE_REGION"), ("retry_config={'max_attempts': 2}", "last attempt")],
)
def test_an_option_that_would_lose_rows_stops_the_deploy(options, fix, endpoints):
    with pytest.raises(SettingsError, match=fix):
        endpoints({"on_row_dispatched": options})


@pytest.mark.parametrize(("instances", "steps"), [("1", 1), ("5", 2), ("", 10), ("100", 20)])
def test_jobs_take_at_most_half_of_the_instances(instances, steps, endpoints):
    queue = endpoints(MAX_INSTANCES=instances)["relayJobs"].taskQueueTrigger
    assert queue["rateLimits"]["maxConcurrentDispatches"] == steps


def test_internal_ingress_on_what_tasks_and_scheduler_call_must_be_chosen_there(endpoints, capsys):
    found = endpoints({"on_row_dispatched": "ingress='ALLOW_ALL'"}, INGRESS_SETTINGS="ALLOW_INTERNAL_ONLY")

    said = capsys.readouterr().out
    assert [name for name in found if f"out of {name}:" in said] == ["relayClaims", "relayJobs", "upkeep"]
    assert found["syncBigQuery"].ingressSettings == "ALLOW_ALL"


def test_a_region_that_may_lack_scheduler_is_named_only_with_upkeep(configure):
    assert configure(COLLECTION_PATH="posts", DATABASE_REGION="us-south1").settings.warnings == ()
    (warning,) = configure(**starters() | {"DATABASE_REGION": "us-south1"}).settings.warnings
    assert "gcloud scheduler locations list" in warning


def test_the_name_of_an_exports_function_fits_a_cloud_run_service(endpoints):
    def named(name):
        own = {f"{name.upper()}__{param}": "orders" for param in ("COLLECTION_PATH", "TABLE_ID")}
        return endpoints(ADDITIONAL_EXPORTS=name, **own)

    assert max(map(len, named("a" * 30))) == 49
    with pytest.raises(SettingsError, match="up to 30"):
        named("a" * 31)


def test_an_additional_export_is_served_by_the_one_handler(configure, sink, monkeypatch):
    seen = []
    monkeypatch.setattr(Functions, "export_change", lambda _, event: seen.append(event.export))
    configure(COLLECTION_PATH="posts", **ORDERS)

    for target in ("export_orders_to_bigquery", "export_to_bigquery"):
        assert hosting.in_process(target)(*events.write("orders/1", None, {})) == 200

    assert seen == ["orders", "default"]
