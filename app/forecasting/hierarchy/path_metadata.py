"""Metadata stored with a forecast to rebuild its sample paths jointly with other forecasts."""

from base64 import b64decode, b64encode
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class PathMetadata:
    seed: int
    changes: bytes
    """The series' recent changes as signed bytes, oldest first. They give the correlations."""
    part_count: int = 0
    """How many sites add up to this one, or 0 if it stands on its own forecast."""
    remainder: tuple[float, ...] = ()
    """The total minus its parts' paths, at its last count and each later step."""
    has_parts_floor: bool = False
    """Whether the sites under it, though not the whole of it, set a floor."""
    bounds: tuple[tuple[str, str, str], ...] = ()
    """A relation ("within", "above" or "equals") to the site's series of a cohort and measure."""
    unreconciled: bytes = b""
    """The quantiles before floors and bounds, as little-endian 32-bit floats, if any apply."""

    def to_json(self) -> dict[str, Any]:
        """Return the stored form. Its keys are independent of the field names."""
        fields = {
            "seed": self.seed,
            "changes": self.changes,
            "parts": self.part_count,
            "rest": self.remainder,
            "holds_parts": self.has_parts_floor,
            "bounds": self.bounds,
            "unreconciled": self.unreconciled,
        }
        return {
            name: b64encode(value).decode() if isinstance(value, bytes) else value
            for name, value in fields.items()
            if value or name == "seed"
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> PathMetadata:
        return cls(
            stored["seed"],
            b64decode(stored["changes"]),
            stored.get("parts", 0),
            tuple(stored.get("rest", ())),
            stored.get("holds_parts", False),
            tuple(map(tuple, stored.get("bounds", ()))),
            b64decode(stored.get("unreconciled", "")),
        )
