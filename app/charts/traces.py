"""Builders of Plotly traces and shapes. Styles differ in more than colour, for greyscale print."""

from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from typing import Any

from app.charts.chart import Spec
from app.core import formatting

INK, MUTED, BRAND, DANGER, WATCH = "#17262f", "#52636e", "#0b5c7a", "#a8201a", "#7d4e00"
STYLES = (
    (BRAND, "solid"),
    ("#b4530a", "dash"),
    ("#17663f", "dot"),
    ("#6b3fa0", "dashdot"),
    (MUTED, "longdash"),
    ("#b0306f", "longdashdot"),
)
DATE_AXIS: Spec = {"type": "date", "hoverformat": "%a %-d %b %Y", "showgrid": False}

type Values = Any
"""A list, NumPy array or pandas column. NaN and None leave a gap."""


def build_line(name: str, x: Values, y: Values, style: int = 0, **options: Any) -> Spec:
    """`style` picks a colour and a dash from `STYLES`."""
    colour, dash = STYLES[style % len(STYLES)]
    defaults = {"mode": "lines", "line": {"color": colour, "dash": dash, "width": 2}}
    return {"type": "scatter", "name": name, "x": x, "y": y, **defaults, **options}


def build_points(name: str, x: Values, y: Values, colour: str = INK, **options: Any) -> Spec:
    defaults = {"mode": "markers", "marker": {"color": colour, "size": 6}}
    return {"type": "scatter", "name": name, "x": x, "y": y, **defaults, **options}


def build_bars(name: str, x: Values, y: Values, colour: str = BRAND, **options: Any) -> Spec:
    return {"type": "bar", "name": name, "x": x, "y": y, "marker": {"color": colour}, **options}


def build_band(
    name: str,
    x: Values,
    low: Values,
    high: Values,
    opacity: float = 0.2,
    colour: str = BRAND,
    digits: int = 0,
) -> list[Spec]:
    """The area between two curves, as two traces."""
    edge = {"type": "scatter", "name": name, "x": x, "mode": "lines", "legendgroup": name}
    edge["line"] = {"width": 0, "color": to_rgba(colour, opacity)}
    filled = {"fill": "tonexty", "fillcolor": to_rgba(colour, opacity)}
    return [
        {**edge, "y": low, "showlegend": False, "hoverinfo": "skip"},
        {**edge, **filled, "y": high, **build_tooltips(format_ranges(low, high, digits))},
    ]


def format_ranges(low: Values, high: Values, digits: int = 0) -> list[str]:
    pairs = zip(low, high, strict=True)
    return [" to ".join(formatting.format_number(edge, digits) for edge in pair) for pair in pairs]


def build_tooltips(texts: Sequence[str]) -> Spec:
    """Use preformatted `texts`: a browser would round halves differently from the table."""
    return {"hovertext": texts, "hovertemplate": "%{hovertext}"}


def build_vertical_line(x: Any, label: str = "", colour: str = MUTED, dash: str = "dot") -> Spec:
    """A line from top to bottom, for `layout["shapes"]`."""
    coordinates = {"x0": x, "x1": x, "yref": "paper", "y0": 0, "y1": 1}
    label_options = {"text": label, "textposition": "end", "textangle": 0, "xanchor": "right"}
    return {
        "type": "line",
        "line": {"color": colour, "dash": dash, "width": 1},
        "label": {**label_options, "yanchor": "top", "font": {"size": 11, "color": colour}},
        **coordinates,
    }


def build_day_shading(name: str, spans: Sequence[tuple[date, date]], colour: str) -> Spec:
    """One shape behind all these runs of whole days, since Plotly is slow with many shapes."""

    def format_edge(day: date, hours: int) -> str:
        return f"{datetime.combine(day, time()) + timedelta(hours=hours):%Y-%m-%d_%H:%M}"

    path = "".join(
        f"M{format_edge(first, -12)},0V1H{format_edge(last, 12)}V0Z" for first, last in spans
    )
    defaults = {"fillcolor": colour, "line": {"width": 0}, "layer": "below", "showlegend": True}
    return {"type": "path", "name": name, "path": path, "yref": "paper", **defaults}


def to_rgba(colour: str, opacity: float) -> str:
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},{opacity})"
