"""Applies a caller's JSON Schema in a child process, which ends itself if that takes too long.

A schema is a small program. A `pattern` can backtrack for years without letting another thread run, and references
can double the work at each step.
"""

import faulthandler
import json
import subprocess
import sys
from typing import Any

SECONDS = 2.0


def fault(schema: Any, *values: Any) -> str | None:
    """What is wrong with the schema, or with one of the values under it. None if nothing is."""
    task = json.dumps([SECONDS, schema, values]).encode()
    child = subprocess.run([sys.executable, "-P", __file__], input=task, capture_output=True, check=False)
    if b"Timeout" in child.stderr:
        return f"takes over {SECONDS:g} s to apply. Simplify its patterns and references"
    child.check_returncode()
    found: str | None = json.loads(child.stdout)
    return found


def _fault(seconds: float, schema: Any, values: list[Any]) -> str | None:
    import jsonschema
    import referencing

    faulthandler.dump_traceback_later(seconds, exit=True)  # its timer needs no GIL, and outlives a killed parent
    try:
        jsonschema.Draft202012Validator.check_schema(schema)
        for value in values:  # an empty registry, so that a "$ref" fetches nothing
            jsonschema.Draft202012Validator(schema, registry=referencing.Registry()).validate(value)
    except (jsonschema.SchemaError, jsonschema.ValidationError) as error:
        return str(error.message)
    except RecursionError:
        return "it, or a pattern in it, is nested too deeply"
    except Exception as error:
        return f"cannot be applied: {error}"
    return None


if __name__ == "__main__":
    json.dump(_fault(*json.load(sys.stdin)), sys.stdout)
