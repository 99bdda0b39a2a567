"""Schemathesis on the whole API. FUZZ_EXAMPLES=100 makes it a long search rather than a check."""

import os

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import (
    content_type_conformance,
    not_a_server_error,
    response_schema_conformance,
    status_code_conformance,
)

from tests.web.routes import list_routes
from tests.web.seed_data import (
    ACCESSIBLE_HOSPITAL,
    Installation,
    block_network,
    build_request_values,
    is_source_write_route,
)

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 4))
ROUTES = [
    route
    for route in list_routes()
    if route.path.startswith("/api/") and not is_source_write_route(route)
]
CHECKS = [
    not_a_server_error,
    status_code_conformance,
    content_type_conformance,
    response_schema_conformance,
]


@pytest.fixture(scope="module")
def site(make_settings):
    # Postgres is the stricter of the two about what it is sent.
    postgres_settings = make_settings("postgres", source_hosts=(), requests_per_minute=10**6)
    with block_network():
        installation = Installation(postgres_settings).seed_data(ROUTES)
        yield installation
        installation.database.close()


@pytest.fixture(scope="module")
def schema(site):
    api_schema = schemathesis.openapi.from_dict(site.app.openapi())
    api_schema.app = site.app
    return api_schema


@pytest.mark.parametrize("route", sorted(ROUTES, key=lambda route: route.method != "GET"), ids=str)
def test_responses_conform_to_openapi_schema(site, schema, route):
    operation, client = schema[route.path][route.method], site.make_client("admin")
    valid_values = build_request_values(ACCESSIBLE_HOSPITAL, site.settings.get_today())
    headers = {"Authorization": client.headers["authorization"]}
    cases = operation.as_strategy() | operation.as_strategy(GenerationMode.NEGATIVE)

    @given(cases if route.get_field_names() else operation.as_strategy(), st.booleans())
    @settings(
        max_examples=EXAMPLES,
        derandomize=True,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    def check_case(case, use_existing_series):
        # A generated site fails the first lookup, so the rest of the route would not run.
        for part in (case.query, case.body):
            if use_existing_series and isinstance(part, dict):
                part.update(
                    {
                        name: valid_values[name]
                        for name in {"site", "measure"} & route.get_field_names()
                    }
                )
                part.pop("cohort", None)
        case.call_and_validate(headers=headers, checks=CHECKS)

    check_case()
    operation.validate_response(route.send_request(client, **valid_values))
