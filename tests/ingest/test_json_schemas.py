import pytest

from longthread import InvalidInputError
from longthread.memory import json_schemas
from tests.fakes import FakeLlm


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [("a{99999999999999999999}", "too large"), ("(" * 3000 + ")" * 3000, "nested too deeply"), ("[", "regex")],
    ids=["count", "brackets", "unclosed"],
)
def test_a_pattern_that_cannot_be_compiled_is_the_callers_mistake(lt, pattern, cause):
    with pytest.raises(InvalidInputError, match=f"json_schema: .*{cause}"):
        lt.memories.set_profile_schema("ana", {"properties": {"name": {"pattern": pattern}}})


def test_references_that_double_the_work_are_given_up(monkeypatch):
    monkeypatch.setattr(json_schemas, "SECONDS", 0.2)
    steps = {f"s{n}": {"allOf": [{"$ref": f"#/$defs/s{n + 1}"}] * 2} for n in range(40)}
    assert "takes over" in json_schemas.fault({"$ref": "#/$defs/s0", "$defs": {**steps, "s40": {}}}, {})


def test_a_pattern_that_backtracks_leaves_the_built_in_profile(open_lt, monkeypatch):
    name = "a" * 60 + "!"
    with FakeLlm(lambda _: f'{{"name": "{name}"}}') as fake:
        lt = open_lt(llm_base_url=fake.url, llm_model="fake", llm_tasks={"profile"})
        lt.memories.set_profile_schema("ana", {"properties": {"name": {"pattern": "^(a+)+$"}}})
        monkeypatch.setattr(json_schemas, "SECONDS", 0.2)
        lt.memories.remember("ana", "name", name)
        assert not lt.wait("ana", 60).pending
    assert fake.requests and lt.memories.profile("ana").method == "built-in"
