"""Schemathesis makes requests from the OpenAPI document, and holds the responses against it."""

import pytest
import schemathesis
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]


@pytest.mark.filterwarnings("ignore::ilk.IlkWarning")
@pytest.mark.parametrize("mode", GenerationMode, ids=lambda mode: mode.value)
def test_no_request_is_a_server_error_and_every_response_is_as_described(server, fresh, mode):
    name, statuses = fresh().name, set()
    schema = schemathesis.openapi.from_url(f"{server.url}/openapi.json")
    for found in schema.get_all_operations():
        operation = found.ok()
        if mode is GenerationMode.NEGATIVE and not (operation.body or operation.query):
            continue
        known = {"name": name, "id": "1"}
        path = {parameter.name: known[parameter.name] for parameter in operation.path_parameters}

        @settings(max_examples=10, phases=[Phase.generate])
        @given(st.data())
        def ask(data):
            case = data.draw(operation.as_strategy(mode, path_parameters=path))  # noqa: B023
            statuses.add(case.call_and_validate(checks=CHECKS).status_code)

        ask()
    assert 422 in statuses
    assert 200 in statuses or mode is GenerationMode.NEGATIVE
