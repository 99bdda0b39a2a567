"""Cost against risk for a recommended plan and its alternatives."""

from collections.abc import Mapping

from app.charts import traces
from app.charts.chart import Chart, Table
from app.core import formatting
from app.optimization.recommendations import ActionPlan


def build_tradeoff_chart(plans: Mapping[str, ActionPlan], max_probability: float) -> Chart:
    """`plans` are by label, cheapest first, and all have a cost."""
    costs = [plan.cost or 0 for plan in plans.values()]
    probabilities = [plan.after.probability for plan in plans.values()]
    percentages = list(map(formatting.format_percent, probabilities))
    tooltips = [
        f"{label}: {percentage} for {formatting.format_number(cost)}"
        for label, percentage, cost in zip(plans, percentages, costs, strict=True)
    ]
    line = traces.build_line(
        "Plans",
        costs,
        probabilities,
        mode="lines+markers+text",
        marker={"size": 10},
        text=[label if label in ("Do nothing", "Recommended") else "" for label in plans],
        textposition=["top right"] * (len(plans) - 1) + ["top center"],
        cliponaxis=False,
        **traces.build_tooltips(tooltips),
    )
    limit = traces.build_line(
        "Your limit", [0, max(costs)], [max_probability] * 2, style=1, hoverinfo="skip"
    )
    layout = {
        "hovermode": "closest",
        "xaxis": {"title": {"text": "Cost"}, "type": "linear", "tickformat": "~s"},
        "yaxis": {"title": {"text": "Chance of filling"}, "tickformat": ".0%", "range": [0, 1.12]},
    }
    table = Table.from_columns({"Plan": plans, "Cost": costs, "Chance of filling": percentages})
    return Chart("Cost against the chance of filling", [line, limit], table, layout)
