import anthropic
import openai
import pytest

from tests.proxy.fake_providers import FakeProviders


@pytest.fixture
def provider():
    with FakeProviders() as fake:
        yield fake


@pytest.fixture
def memory(open_lt, provider):
    """A Longthread in front of `provider`."""
    return open_lt(upstream_url=provider.url, upstream_api_key="for-upstream")


@pytest.fixture
def proxy_url(memory, serve):
    return serve(memory)


@pytest.fixture
def claude(proxy_url):
    options = {"api_key": "for-longthread", "max_retries": 0, "default_headers": {"X-User-Id": "ana"}}
    with anthropic.Anthropic(base_url=proxy_url, **options) as client:
        yield client


@pytest.fixture
def gpt(proxy_url):
    options = {"api_key": "for-longthread", "max_retries": 0, "default_headers": {"X-User-Id": "ana"}}
    with openai.OpenAI(base_url=f"{proxy_url}/v1", **options) as client:
        yield client
