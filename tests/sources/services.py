"""Handlers that answer as the public services are documented to."""

import operator
import re

import pandas as pd

from tests.sources.server import MockResponse

CONDITION = re.compile(r"(upper\()?(\w+)\)?(>=|!=|=)'([^']*)'")
OPERATORS = {">=": operator.ge, "!=": operator.ne, "=": operator.eq}


def make_socrata_handler(rows):
    """Filter and page `rows`, omitting empty cells. `$limit` defaults to 1,000."""

    def handle_request(request):
        query, matching_rows = request.query, rows
        for condition in query["$where"].split(" AND "):
            if not (match := CONDITION.fullmatch(condition)):
                return MockResponse({"error": True, "message": "Could not parse SoQL query"}, 400)
            upper, column, sign, value = match.groups()
            cell = str.upper if upper else str
            matching_rows = [
                row for row in matching_rows if OPERATORS[sign](cell(row[column]), value)
            ]
        offset, selected_columns = int(query.get("$offset", 0)), query["$select"].split(",")
        page = matching_rows[offset : offset + int(query.get("$limit", 1000))]
        return [{name: row[name] for name in selected_columns if name in row} for row in page]

    return handle_request


def make_hospital_weeks(jurisdiction, last, count):
    return [
        {
            "weekendingdate": f"{day:%F}T00:00:00.000",
            "jurisdiction": jurisdiction,
            "totalconfflunewadm": f"{300 + 2 * number + 7 * (number % 3)}.0",
        }
        for number, day in enumerate(pd.date_range(end=last, periods=count, freq="7D"))
    ]
