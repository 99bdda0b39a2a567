"""Payloads are checked with Microsoft's and Slack's own model classes."""

import json
from datetime import time

import pytest
from microsoft_teams.cards import AdaptiveCard, OpenUrlAction, RichTextBlock, TextRun
from slack_sdk.models.blocks import Block

from app.notifications.chat import TRUNCATION_NOTICE, build_slack_payload, build_teams_payload
from app.notifications.message import Message
from app.notifications.preferences import Preferences
from app.services.accounts.principal import COMMAND_LINE
from app.services.notifications.generation import process_notifications
from app.services.notifications.recipients import add_recipient
from tests.notifications.builders import make_timestamp, publish_wards
from tests.planning.builders import make_ward
from tests.sources.server import MockServer

PUBLIC_URL = "https://beds.example.org"


def read_teams_text(payload):
    assert len(json.dumps(payload)) < 28_000
    [attachment] = payload["attachments"]
    assert attachment["contentType"] == "application/vnd.microsoft.card.adaptive"
    card = attachment["content"]
    runs = [run for block in card["body"] for run in block["inlines"]]
    for model, elements in (
        (AdaptiveCard, [card]),
        (RichTextBlock, card["body"]),
        (TextRun, runs),
        (OpenUrlAction, card["actions"]),
    ):
        assert not any(model.model_validate(element).model_extra for element in elements)
    return "\n".join(run["text"] for run in runs)


def read_slack_text(payload):
    assert len(payload["blocks"]) <= 50
    for block in Block.parse_all(payload["blocks"]):
        block.validate_json()
    texts = [block["text"] for block in payload["blocks"] if "text" in block]
    assert {text["type"] for text in texts} == {"plain_text"}
    return "\n".join(text["text"] for text in texts)


READERS = {"teams": read_teams_text, "slack": read_slack_text}


@pytest.mark.parametrize("channel", READERS)
def test_alert_and_briefing_reach_a_channel(database, settings, channel):
    settings = settings.model_copy(update={"public_url": PUBLIC_URL})
    publish_wards(database, settings, make_ward("Elm", 40), beds={"Elm": 30})
    preferences = Preferences(briefing_time=time(7))
    with MockServer() as server:
        url = server.add_route("/hook", "ok")
        with database.write() as connection:
            _, secret = add_recipient(
                connection, COMMAND_LINE, settings, channel, url, None, preferences
            )
        process_notifications(database, settings, make_timestamp("09:30"))

    alert, briefing = (READERS[channel](request.json) for request in server.requests)
    assert secret is None
    assert alert.startswith("Alert: Elm")
    assert "Morning briefing" in briefing
    assert "workbook" not in briefing


@pytest.mark.parametrize("paragraph", ["病棟" * 500, "x" * 5000, "short"])
def test_long_message_is_truncated_to_the_limits(paragraph):
    message = Message("alert", "S" * 400, "\n\n".join([paragraph] * 200))

    assert read_teams_text(build_teams_payload(message, PUBLIC_URL)).endswith(TRUNCATION_NOTICE)
    assert read_slack_text(build_slack_payload(message, PUBLIC_URL)).endswith(TRUNCATION_NOTICE)


def test_site_name_cannot_become_a_link_or_mention():
    name = "<!channel> [Elm](https://example.org)"
    message = Message("alert", name, name)

    assert "](" not in read_teams_text(build_teams_payload(message, PUBLIC_URL))
    assert "<" not in build_slack_payload(message, PUBLIC_URL)["text"]
