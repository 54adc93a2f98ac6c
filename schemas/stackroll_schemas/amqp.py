"""The names on the broker that programs outside stackroll rely on."""

JOBS_EXCHANGE = "stackroll.jobs"
EVENTS_EXCHANGE = "stackroll.events"
DEAD_LETTERS = "stackroll.dead"
CLOUDEVENTS_JSON = "application/cloudevents+json"


def hook_queue(project: str, name: str) -> str:
    return f"stackroll.hooks.{project}.{name}"
