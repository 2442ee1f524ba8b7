"""Write src/generated and OpenClaw's manifest from the server's own definitions. `make typescript-types` runs this."""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from longthread import Longthread
from longthread.client.methods import OPERATIONS
from longthread.client.tools import definitions
from longthread.server.app import create_app

PACKAGE = Path(__file__).parent.parent


def operations(description):
    for name, operation in OPERATIONS.items():
        described = description["paths"][operation.path][operation.verb.lower()]
        yield (
            re.sub("_(.)", lambda letter: letter[1].upper(), name),
            {
                "id": described["operationId"],
                "verb": operation.verb,
                "path": operation.path,
                "query": [each["name"] for each in described.get("parameters", ()) if each["in"] == "query"],
                "hasBody": "requestBody" in described,
                "idempotent": operation.route.idempotent is True,
            },
        )


def constant(name, entries):
    lines = "".join(f"  {json.dumps(key)}: {json.dumps(value, ensure_ascii=False)},\n" for key, value in entries)
    return f"export const {name} = {{\n{lines}}} as const;\n"


def generate(target):
    with tempfile.TemporaryDirectory() as folder, Longthread(folder, worker=False) as memory:
        description = create_app(memory).openapi()
    command = [PACKAGE / "node_modules/.bin/openapi-typescript", "--default-non-nullable=false"]
    types = subprocess.run(command, input=json.dumps(description), stdout=subprocess.PIPE, text=True, check=True).stdout
    tools = {tool["function"]["name"]: tool["function"] for tool in definitions()}
    texts = ("url", "apiKey", "user", "project")
    settings = {name: {"type": "string"} for name in texts} | {"budget": {"type": "integer", "minimum": 1}}
    manifest = {
        "id": "longthread",
        "name": "Longthread",
        "description": "Keeps every message, and builds each prompt from what matters.",
        "kind": "context-engine",
        "contracts": {"tools": list(tools)},
        "activation": {"onStartup": True},
        "uiHints": {"apiKey": {"sensitive": True}},
        "configSchema": {"type": "object", "additionalProperties": False, "properties": settings},
    }
    tables = [constant("OPERATIONS", operations(description)), constant("TOOLS", tools.items())]
    (generated := target / "src" / "generated").mkdir(parents=True, exist_ok=True)
    (generated / "schema.ts").write_text(types, encoding="utf-8")
    (generated / "operations.ts").write_text("\n".join(["// scripts/generate.py wrote this file.\n", *tables]), "utf-8")
    (target / "openclaw.plugin.json").write_text(json.dumps(manifest, indent=2) + "\n")


if __name__ == "__main__":
    generate(Path(sys.argv[1]) if len(sys.argv) > 1 else PACKAGE)
