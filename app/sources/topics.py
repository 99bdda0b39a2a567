"""Ready lists of search terms and Wikipedia articles. No two lists share an entry.

The terms are model-chosen starting points; the signal lab shows which ones lead at a hospital.
"""

from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from app.sources.public_source import build_measure_name


class Topic(NamedTuple):
    title: str
    terms: tuple[str, ...]
    articles: tuple[str, ...]


TOPICS = {
    "covid": Topic(
        "COVID-19",
        ("covid symptoms", "covid test", "paxlovid", "loss of smell", "covid treatment"),
        ("COVID-19", "Symptoms of COVID-19", "Anosmia"),
    ),
    "flu": Topic(
        "Flu",
        ("flu symptoms", "tamiflu", "influenza a", "flu treatment", "how long does the flu last"),
        ("Influenza", "Oseltamivir", "Influenza A virus"),
    ),
    "rsv": Topic(
        "RSV",
        ("rsv symptoms", "rsv in babies", "bronchiolitis", "rsv contagious", "rsv treatment"),
        ("Respiratory syncytial virus", "Bronchiolitis"),
    ),
    "pertussis": Topic(
        "Pertussis",
        ("whooping cough", "pertussis", "whooping cough symptoms", "100 day cough"),
        ("Whooping cough", "Bordetella pertussis"),
    ),
}

TopicName = Annotated[
    Literal["covid", "flu", "rsv", "pertussis"] | None,
    Field(
        title="Ready list",
        json_schema_extra={"labels": {name: topic.title for name, topic in TOPICS.items()}},
    ),
]


def map_entries_to_measures(prefix: str, entries: list[str], max_entries: int) -> dict[str, str]:
    """The measure for each term or article, less repeats."""
    by_measure = {build_measure_name(prefix, entry): entry for entry in entries}
    if not 0 < len(by_measure) <= max_entries:
        raise ValueError(
            f"Choose a ready list or enter your own, with at most {max_entries} in all"
        )
    return {entry: measure for measure, entry in by_measure.items()}
