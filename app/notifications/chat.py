"""A message as a Teams Adaptive Card or as Slack blocks. Users' text is never read as markup."""

import html
import json
from typing import Any

from app.notifications.message import Message

# Teams accepts 28 KB. Slack accepts 50 blocks, 150 characters in a header and 3,000 in a section.
MAX_TEXT_BYTES = 16_000
MAX_PARAGRAPHS = 40
MAX_TITLE_LENGTH = 150
MAX_PARAGRAPH_LENGTH = 3000
LINK_LABEL = "Open Wardcast"
TRUNCATION_NOTICE = "There is more in Wardcast."


def build_teams_payload(message: Message, public_url: str | None) -> dict[str, Any]:
    def build_block(text: str, **style: str) -> dict[str, Any]:
        # Some hosts read Markdown even in a TextRun, so link syntax is broken up.
        run = {"type": "TextRun", "text": text.replace("](", "] ("), **style}
        return {"type": "RichTextBlock", "inlines": [run]}

    lines = [line for paragraph in _split_paragraphs(message) for line in paragraph.splitlines()]
    title = _truncate_text(message.subject, MAX_TITLE_LENGTH)
    card: dict[str, Any] = {
        "type": "AdaptiveCard",
        "version": "1.4",
        "body": [build_block(title, weight="Bolder", size="Medium"), *map(build_block, lines)],
    }
    if public_url:
        card["actions"] = [{"type": "Action.OpenUrl", "title": LINK_LABEL, "url": f"{public_url}/"}]
    attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "content": card}
    return {"type": "message", "attachments": [attachment]}


def build_slack_payload(message: Message, public_url: str | None) -> dict[str, Any]:
    def build_block(kind: str, text: str) -> dict[str, Any]:
        return {"type": kind, "text": {"type": "plain_text", "text": text, "emoji": False}}

    title = _truncate_text(message.subject, MAX_TITLE_LENGTH)
    blocks = [build_block("header", title)]
    blocks += [build_block("section", paragraph) for paragraph in _split_paragraphs(message)]
    if public_url:
        link = {"type": "mrkdwn", "text": f"<{html.escape(public_url)}/|{LINK_LABEL}>"}
        blocks.append({"type": "context", "elements": [link]})
    # `text` is the notification's preview, in which &, < and > are markup.
    return {"text": html.escape(title, quote=False), "blocks": blocks}


def _split_paragraphs(message: Message) -> list[str]:
    """Return the paragraphs that fit the size limits, with a notice if any were dropped."""
    paragraphs: list[str] = []
    size = 0
    for paragraph in filter(None, map(str.strip, message.text.split("\n\n"))):
        paragraph = _truncate_text(paragraph, MAX_PARAGRAPH_LENGTH)
        # Each line costs its JSON encoding and the element around it.
        size += len(json.dumps(paragraph)) + 80 * len(paragraph.splitlines())
        if size > MAX_TEXT_BYTES or len(paragraphs) == MAX_PARAGRAPHS:
            return [*paragraphs, TRUNCATION_NOTICE]
        paragraphs.append(paragraph)
    return paragraphs


def _truncate_text(text: str, max_length: int) -> str:
    return text if len(text) <= max_length else f"{text[: max_length - 1]}…"
