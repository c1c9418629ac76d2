"""Shows that posts reach the changelog whatever BigQuery does. Each step's docstring is its heading."""

import json

from firestore_relay.emulator.demo.stage import Stage


def writes(stage: Stage) -> None:
    """Writes become rows. The dataset, the table and the latest view create themselves."""
    stage.write_post("hello", {"title": "Hello", "likes": 1})
    stage.write_post("draft", {"title": "Draft", "likes": 0})
    stage.write_post("hello", {"title": "Hello", "likes": 2})
    stage.write_post("draft", None)
    stage.expect("Whether the tables were made", lambda: bool(stage.logged("Provisioned")), True)
    sql = f"""SELECT operation, document_id, data FROM {stage.dataset}.posts_raw_changelog
        ORDER BY document_id, timestamp, operation"""
    operations = ["CREATE draft", "DELETE draft", "CREATE hello", "UPDATE hello"]
    stage.expect("The changelog", lambda: [" ".join(row[:2]) for row in stage.query(sql)], operations)
    stage.screen.table(["operation", "document_id", "data"], stage.query(sql))
    stage.screen.say()
    _show_latest(stage)


def short_outage(stage: Stage) -> None:
    """BigQuery goes down. Rows wait in the backup and the queue, and arrive when it is back."""
    stage.cause("refuse")
    stage.write_post("storm", {"title": "Written in a storm", "likes": 3})
    stage.write_post("hello", {"title": "Hello", "likes": 4})
    stage.expect("The count of queued rows", lambda: stage.logged("Row enqueued"), 2)
    _show_backups(stage, ["hello", "storm"])
    stage.cause(None)
    stage.screen.say("\nBigQuery is back, and the queue delivers.\n")
    _show_latest(stage)


def long_outage(stage: Stage) -> None:
    """BigQuery goes down for longer than the queue keeps trying. The backup still has the row."""
    stage.cause("refuse")
    stage.write_post("parked", {"title": "Outlasts the queue", "likes": 5})
    stage.expect("The count of queued rows", lambda: stage.logged("Row enqueued"), 3)
    stage.exhaust_retries()
    stage.expect(
        "The alert for a parked row", lambda: bool(stage.logged("Row parked in backup collection")), True
    )
    _show_backups(stage, ["hello", "parked", "storm"])
    stage.cause(None)
    stage.screen.say("\nThe queue delivered the other two in the first outage.")


def lost_row(stage: Stage) -> None:
    """BigQuery is back, but loses a row out of sight: it says yes and keeps nothing."""
    stage.cause("swallow")
    stage.write_post("lost", {"title": "Lost and found", "likes": 6})
    stage.expect("The count of swallowed inserts", stage.swallowed, 1)
    stage.cause(None)
    stage.screen.say("The row of posts/lost is nowhere.")


def upkeep(stage: Stage) -> None:
    """Nobody types anything. The scheduled function delivers the backup, and its check finds the lost row."""
    stage.run_upkeep()
    stage.settle()
    stage.expect("The backup collection", stage.backups, [])
    stage.expect("The count of checks that found drift", lambda: stage.logged("Drift found"), 1)
    changelog = f"{stage.dataset}.posts_raw_changelog"
    rows = f"SELECT COUNT(*), COUNT(DISTINCT event_id) FROM {changelog}"
    stage.expect("The count of rows and events", lambda: stage.query(rows), [(8, 8)])
    repairs = f"SELECT document_id FROM {changelog} WHERE operation = 'IMPORT'"
    stage.expect("The repaired rows", lambda: stage.query(repairs), [("lost",)])
    stage.run("status")
    stage.screen.say()
    _show_latest(stage)


def _show_latest(stage: Stage) -> None:
    stage.expect("The latest view", stage.latest, stage.posts)
    rows = [(post_id, json.dumps(data)) for post_id, data in sorted(stage.latest().items())]
    stage.screen.table(["posts_raw_latest", "data"], rows)


def _show_backups(stage: Stage, post_ids: list[str]) -> None:
    def rows() -> list[tuple[str, str, str]]:
        return sorted(
            (b["json"]["document_id"], b["json"]["operation"], b["error_details"]) for b in stage.backups()
        )

    stage.expect("The backup collection", lambda: [row[0] for row in rows()], post_ids)
    stage.screen.table(["in the backup", "operation", "error_details"], rows())
