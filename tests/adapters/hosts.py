"""The real frameworks behind one interface: `say` takes a turn, and returns the reply. Each can read a file."""

import asyncio
import json
import os
import socket
import subprocess
import time
import uuid
from contextlib import suppress
from pathlib import Path

import httpx
import pytest

from longthread.client import Client

ROOT = Path(__file__).parents[2]
TYPESCRIPT = ROOT / "clients" / "typescript"
ISOLATED = os.environ.get("LONGTHREAD_TEST_HOSTS")
"""The folder that `make test-hosts` has installed Hermes and OpenClaw in."""

needs_typescript = pytest.mark.skipif(not (TYPESCRIPT / "dist").is_dir(), reason="run `make typescript`")
needs_isolation = pytest.mark.skipif(not ISOLATED, reason="run `make test-hosts`")


def read_file(path: str) -> str:
    """Read a file."""
    return Path(path).read_text()


class Host:
    budget = 6000
    """None if the framework keeps the conversation within a budget of its own."""
    reader = "read_file"
    run = 0
    passing = 0
    """How many messages the framework puts at the end of one prompt only."""

    def __init__(self, memory_url, model_url, folder):
        self.memory_url, self.model_url, self.folder = memory_url, model_url, folder
        self.memory = Client(memory_url, retries=0)
        self.process = None
        self.start()

    def start(self):
        pass

    def user_id(self, name):
        return f"{name}{self.run}"

    def say(self, text, user="ana", session="today", project=None, stream=False):
        return self.turn(
            text=text, user=f"{user}{self.run}", session=f"{session}{self.run}", project=project, stream=stream
        )

    def turn(self, **call):
        self.process.stdin.write(json.dumps(call) + "\n")
        self.process.stdin.flush()
        line = self.process.stdout.readline()
        assert line, self.log
        return json.loads(line)

    def spawn(self, *command, replies=True, **environment):
        with (self.folder / "log").open("w") as log:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE if replies else log, "stderr": log}
            self.process = subprocess.Popen(
                command, env=self.environment | environment, **pipes, text=True, cwd=self.folder
            )

    @property
    def environment(self):
        urls = {"LONGTHREAD_URL": self.memory_url, "MODEL_URL": self.model_url}
        return {"HOME": str(self.folder), "TMPDIR": str(self.folder), "PATH": os.environ["PATH"], **urls}

    @property
    def log(self):
        files = [self.folder / "log", *self.folder.glob(".hermes/logs/*.log")]
        return "".join(file.read_text() for file in files if file.exists())

    def close(self):
        self.memory.close()
        if self.process:
            self.process.communicate(timeout=60)


class LangChain(Host):
    """One agent with a checkpointer serves every user."""

    def start(self, **options):
        from langchain.agents import create_agent
        from langchain_openai import ChatOpenAI
        from langgraph.checkpoint.memory import InMemorySaver

        from longthread.adapters.langchain import LongthreadMiddleware

        model = ChatOpenAI(model="fake", base_url=self.model_url, api_key="none")
        options = {"checkpointer": InMemorySaver(), "system_prompt": "Be brief."} | options
        middleware = [LongthreadMiddleware(self.memory, budget=self.budget)]
        self.agent = create_agent(model, [read_file], middleware=middleware, **options)

    def turn(self, text, user, session, project, stream):
        given = {"messages": [("user", text)]}
        config = {"configurable": {"thread_id": session, "user_id": user, "project": project}}
        if not stream:
            return self.agent.invoke(given, config)["messages"][-1].text

        async def streamed():
            chunks = self.agent.astream(given, config, stream_mode="messages")
            return "".join([chunk.text async for chunk, _ in chunks if chunk.type != "tool"])

        return asyncio.run(streamed())


class LangChainWithoutHistory(LangChain):
    def start(self):
        super().start(checkpointer=None)


class OpenAIAgents(Host):
    def turn(self, text, user, session, project, stream):
        from agents import Agent, OpenAIChatCompletionsModel, RunConfig, Runner, function_tool
        from openai import AsyncOpenAI

        from longthread.adapters.openai_agents import LongthreadSession

        async def run():
            kept = LongthreadSession(self.memory, user, session, project=project, budget=self.budget)
            config = RunConfig(call_model_input_filter=kept.recall, tracing_disabled=True)
            async with AsyncOpenAI(base_url=self.model_url, api_key="none") as client:
                model, tools = OpenAIChatCompletionsModel("fake", client), [function_tool(read_file), *kept.tools]
                agent = Agent("helper", instructions="Be brief.", model=model, tools=tools)
                if not stream:
                    return (await Runner.run(agent, text, session=kept, run_config=config)).final_output
                result = Runner.run_streamed(agent, text, session=kept, run_config=config)
                async for _ in result.stream_events():
                    pass
                return result.final_output

        return asyncio.run(run())


class Vercel(Host):
    def start(self):
        self.spawn("node", TYPESCRIPT / "test" / "vercel_host.mjs", BUDGET=str(self.budget))


class Hermes(Host):
    budget = None

    def start(self):
        plugin = self.folder / ".hermes" / "plugins" / "longthread"
        plugin.mkdir(parents=True)
        (plugin / "__init__.py").write_text("from longthread.adapters.hermes import LongthreadMemoryProvider\n")
        (self.folder / ".hermes" / "config.yaml").write_text("memory:\n  provider: longthread\n")
        self.spawn(Path(ISOLATED, "hermes/bin/python"), Path(__file__).with_name("hermes_host.py"))

    def user_id(self, name):
        return f"telegram:{name}{self.run}"


class OpenClaw(Host):
    """Its gateway takes the turns. It always streams, and its project is a setting."""

    reader, passing = "read", 1

    def user_id(self, name):
        return f"telegram:direct:{name}{self.run}"

    def start(self):
        models = [{"id": "fake", "name": "Fake", "contextWindow": 200_000, "maxTokens": 1000}]
        provider = {"baseUrl": self.model_url, "apiKey": "none", "api": "openai-completions", "models": models}
        plugins = {
            "load": {"paths": [str(Path(ISOLATED, "openclaw/node_modules/longthread"))]},
            "allow": ["longthread"],
            "slots": {"contextEngine": "longthread", "memory": "none"},
            "entries": {"longthread": {"enabled": True, "config": {"budget": self.budget, "project": "home"}}},
        }
        with socket.create_server(("127.0.0.1", 0)) as free:
            port, token = free.getsockname()[1], uuid.uuid4().hex
        http = {"endpoints": {"chatCompletions": {"enabled": True}}}
        defaults = {"model": {"primary": "fake/fake"}, "workspace": str(self.folder), "skipBootstrap": True}
        config = {
            "gateway": {"mode": "local", "bind": "loopback", "port": port, "auth": {"token": token}, "http": http},
            "logging": {"file": str(self.folder / "openclaw.log")},
            "models": {"providers": {"fake": provider}},
            "agents": {"defaults": defaults | {"heartbeat": {"every": "0m"}}},
            "tools": {"toolSearch": False},
            "plugins": plugins,
        }
        (self.folder / ".openclaw").mkdir()
        (self.folder / ".openclaw" / "openclaw.json").write_text(json.dumps(config))
        program = [Path(ISOLATED, "node/bin/node"), Path(ISOLATED, "openclaw/node_modules/openclaw/openclaw.mjs")]
        skipped = {f"OPENCLAW_{each}": "1" for each in ("NO_RESPAWN", "SKIP_CHANNELS", "SKIP_CRON", "SKIP_CANVAS_HOST")}
        self.spawn(*program, "gateway", "run", replies=False, **skipped)
        key = {"Authorization": f"Bearer {token}"}
        self.gateway = httpx.Client(base_url=f"http://127.0.0.1:{port}/v1", headers=key, timeout=900)
        while not self.is_ready():
            assert self.process.poll() is None, self.log
            time.sleep(1)

    def is_ready(self):
        with suppress(httpx.TransportError):
            return self.gateway.get("/models").is_success

    def turn(self, text, user, session, project, stream):
        headers = {"x-openclaw-session-key": f"agent:main:telegram:direct:{user}:thread:{session}"}
        body = {"model": "openclaw/default", "messages": [{"role": "user", "content": text}]}
        answer = self.gateway.post("/chat/completions", json=body, headers=headers)
        assert answer.is_success, answer.text + self.log
        return answer.json()["choices"][0]["message"]["content"]

    def close(self):
        self.process.terminate()
        super().close()


HOSTS = [
    pytest.param(LangChain, id="langchain"),
    pytest.param(LangChainWithoutHistory, id="langchain-without-history"),
    pytest.param(OpenAIAgents, id="openai-agents"),
    pytest.param(Vercel, id="vercel", marks=needs_typescript),
    pytest.param(Hermes, id="hermes", marks=needs_isolation),
    pytest.param(OpenClaw, id="openclaw", marks=needs_isolation),
]
