"""The OpenAPI description. Beside these, `tests/answers.py` holds the answers of all tests against it."""

import json

import pytest

from tests.answers import Answer, description, faults_of, given

MESSAGES = "/v1/users/ana/sessions/s/messages"
MESSAGE = {"role": "user", "content": "Hi", "id": "m", "created_at": "2025-03-02T09:30:00Z"}


def operations():
    return [each for methods in description()["paths"].values() for each in methods.values()]


def test_answers_are_recorded(client):
    client.get("/healthz")
    assert given[-1] == Answer("GET", "/healthz", 200, "application/json", b'{"status":"ok"}')


@pytest.mark.parametrize(
    ("status", "body", "fault"),
    [
        (200, {"messages": [MESSAGE]}, '"next_cursor" is a required'),
        (200, {"messages": [MESSAGE | {"id": None}], "next_cursor": None}, "is not of type"),
        (200, {"messages": [MESSAGE | {"created_at": "Monday"}], "next_cursor": None}, "date-time"),
        (200, {"messages": [], "next_cursor": None, "more": 1}, "Additional properties"),
        (404, {"detail": "Not Found"}, '"error" is a required'),
        (302, {}, "not described"),
    ],
)
def test_a_departure_is_noticed(status, body, fault):
    assert fault in " ".join(faults_of(Answer("GET", MESSAGES, status, "application/json", json.dumps(body).encode())))


def test_every_operation_has_a_name_of_its_own_and_a_typed_answer():
    assert len({each["operationId"] for each in operations()}) == len(operations())
    for operation in operations():
        for status, answer in operation["responses"].items():
            schema = answer["content"].get("application/json", {"schema": True})["schema"]
            assert schema, (operation["operationId"], status)


def test_a_generated_client_sends_no_default_unasked():
    schemas = description()["components"]["schemas"]
    assert "required" not in schemas["StatePatch"]
    assert not [name for each in schemas.values() for name in each.get("properties", {}).values() if "default" in name]
    assert "Default: `32000`" in schemas["ContextRequest"]["properties"]["budget"]["description"]
