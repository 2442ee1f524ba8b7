"""The two client packages, as they are installed."""

import os
import shutil
import subprocess
import sys
import zipfile

from starlette.responses import Response

from tests.adapters.hosts import ROOT, TYPESCRIPT, needs_typescript

PROGRAM = """
import sys
from longthread import ConfigurationError
from longthread.adapters.conversation import tool_functions
from longthread.client import Client
memory = Client(sys.argv[1])
prompt = memory.prompt("ana", [{"role": "user", "content": "Hello."}], session_id="s")
print(prompt.origins, "remember" in tool_functions(None), sys.modules["longthread"].__file__)
print(*{name.split(".")[0] for name in sys.modules})
try:
    memory.ingest("ana", "chat.json")
except ConfigurationError as error:
    print(error)
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_python_client_works_without_the_servers_code_and_libraries(lt, serve, tmp_path):
    run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=ROOT / "clients" / "python")
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path)
    result, modules, refusal = run(sys.executable, "-c", PROGRAM, serve(lt), cwd=tmp_path).splitlines()
    assert result == f"[0] True {tmp_path / 'longthread' / '__init__.py'}"
    assert "install longthread," in refusal
    assert set(modules.split()).isdisjoint({"sqlalchemy", "numpy", "tiktoken", "fastapi", "dateutil", "cachetools"})


@needs_typescript
def test_the_typescript_package_works_outside_the_checkout(lt, serve, tmp_path):
    def losing_answers(app):
        """Each first write of a kind is applied, but its answer is lost."""
        seen = set()

        async def lossy(scope, receive, send):
            if scope["type"] != "http" or "/lossy/" not in scope["path"] or scope["path"] in seen:
                await app(scope, receive, send)
                return
            seen.add(scope["path"])

            async def discard(message):
                pass

            await app(scope, receive, discard)
            await Response(status_code=504)(scope, receive, send)

        return lossy

    packed = run("npm", "pack", "--silent", "--ignore-scripts", "--pack-destination", tmp_path, cwd=TYPESCRIPT).strip()
    (tmp_path / "package.json").write_text('{"type": "module"}')
    run("npm", "install", "--offline", "--no-audit", "--no-fund", f"./{packed}", cwd=tmp_path)
    shutil.copy(TYPESCRIPT / "test" / "client.ts", tmp_path)
    types = ("--typeRoots", TYPESCRIPT / "node_modules/@types", "--types", "node", "--skipLibCheck")
    run(TYPESCRIPT / "node_modules/.bin/tsc", "--strict", "--module", "nodenext", *types, "client.ts", cwd=tmp_path)
    run("node", "client.js", cwd=tmp_path, env=os.environ | {"LONGTHREAD_URL": serve(lt, losing_answers)})
    assert [len(lt.messages("lossy", "s").items), len(lt.memories.history("lossy", "tea"))] == [1, 1]


@needs_typescript
def test_the_typescript_types_are_those_of_the_api(tmp_path):
    run(sys.executable, TYPESCRIPT / "scripts" / "generate.py", tmp_path)
    files = [file.relative_to(tmp_path) for file in tmp_path.rglob("*.*")]
    outdated = [str(file) for file in files if (tmp_path / file).read_bytes() != (TYPESCRIPT / file).read_bytes()]
    assert (len(files), outdated) == (3, []), "run `make typescript-types`"
