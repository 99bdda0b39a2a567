"""The error for a file with several interpretations. The user's answer is saved in its mapping."""

from pydantic import BaseModel

from app.core.errors import InputError


class Question(BaseModel):
    """`field` is the mapping field that takes the answer; `choices` are (value, label)."""

    field: str
    text: str
    choices: list[tuple[str, str]]


class AmbiguityError(InputError):
    def __init__(self, field: str, text: str, choices: dict[str, str]) -> None:
        self.question = Question(field=field, text=text, choices=list(choices.items()))
        options = "; ".join(f'"{field}={value}" ({label})' for value, label in choices.items())
        super().__init__(
            f"{text} Answer in the column mapping (for a command, --mapping): {options}."
        )
