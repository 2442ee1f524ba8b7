"""End to end over HTTP, on the real embedding model and real Qdrant."""

from datetime import timedelta

import httpx
import pytest

from longthread.retrieval.builder import NOTHING_RECALLED
from longthread.server.app import create_app
from tests.making import assistant, day, settle, user
from tests.serving import serving

pytestmark = pytest.mark.model

FILLER = "Checked shelf {} in the depot; the labels match the manifest and nothing is damaged."


def test_old_facts_and_standing_instructions_come_by_meaning(open_lt, real_embedder):
    lt = open_lt(embedder=real_embedder)
    said = [
        user("The vet said that Biscuit must stop eating chicken.", id="en"),
        user("上周把护照锁进了书房的保险柜。", id="zh"),
        user("Whenever I ask for a recipe, use metric units."),
        user("以后都用 PostgreSQL。"),
        *((assistant if at % 2 else user)(FILLER.format(at)) for at in range(100)),
    ]
    history = [{**each, "created_at": day(1, 1) + timedelta(days=at)} for at, each in enumerate(said)]
    with serving(create_app(lt)) as url, httpx.Client(base_url=f"{url}/v1/users/ana", timeout=120) as http:
        assert http.post("/sessions/s/messages", json={"messages": _dated(history)}).json()["added"] == 104
        http.put("/memories/db_port", json={"value": 5433})
        lt.prepare()
        settle(lt)

        def ask(text):
            context = http.post("/context", json={"input": text, "session_id": "s", "budget": 1000}).json()
            assert context["tokens"] <= 1000 and set(context["notices"]) <= {NOTHING_RECALLED}
            memories = "".join(each["content"] for each in context["messages"] if each["content"].startswith("<memo"))
            return [each["message_id"] for each in context["passages"]], memories

        assert "en" in ask("Which food did the animal doctor forbid?")[0]
        assert "zh" in ask("我之前把出国证件放在哪里了？")[0]
        cooking, coding = ask("What can I cook with lentils?")[1], ask("Write the psql connection string")[1]
    assert "metric units" in cooking and "5433" not in cooking
    assert "5433" in coding and "metric units" not in coding
    assert "PostgreSQL" in cooking and "PostgreSQL" in coding


def _dated(history):
    return [{**each, "created_at": each["created_at"].isoformat()} for each in history]
