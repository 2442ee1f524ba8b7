"""Serve an embedding model through its int8 ONNX copy, with no PyTorch in the process."""

import hashlib
import logging
import os
import subprocess
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
from filelock import FileLock
from pydantic import BaseModel

from longthread.errors import UnavailableError
from longthread.models.embedding import Vectors, unit
from longthread.tempdirs import temporary_folder

MODEL_FILE = "model.onnx"
MANIFEST_FILE = "manifest.json"
_RECIPE = 2  # raise it only if old copies can no longer serve: a machine with no network cannot make a new one

log = logging.getLogger(__name__)


class Int8Copy(BaseModel):
    """What `int8_export` made of a model."""

    folder: Path = Path()
    unusable: str | None = None
    """Why sentence-transformers must serve this model itself."""
    max_tokens: int = 0
    query_prompt: str = ""
    document_prompt: str = ""
    mean_cosine: float = 0.0


def int8_copy(name: str, cache_dir: Path) -> Int8Copy:
    """The cached copy of a model. The first call makes it, in a child process that takes PyTorch's memory with it."""
    local = Path(name).expanduser()
    files = sorted((str(file), file.stat().st_mtime_ns) for file in local.rglob("*")) if local.is_dir() else []
    folder = cache_dir / "models" / hashlib.sha256(repr((name, files, _RECIPE)).encode()).hexdigest()[:16]
    manifest = folder / MANIFEST_FILE
    if not manifest.exists():
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with FileLock(folder / "lock"):
                if not manifest.exists():
                    _make(name, folder)
        except OSError as error:
            return Int8Copy(unusable=f"cannot write to {folder} ({error.strerror}); set LONGTHREAD_CACHE_DIR")
    return Int8Copy.model_validate_json(manifest.read_bytes()).model_copy(update={"folder": folder})


def _make(name: str, folder: Path) -> None:
    log.info("Fetching and preparing %s. This happens once and takes about a minute.", name)
    command = [sys.executable, "-m", "longthread.models.int8_export", name, str(folder)]
    with temporary_folder(folder) as scratch:
        environment = {**os.environ, "TMPDIR": str(scratch)}
        child = subprocess.run(command, env=environment, capture_output=True, text=True, errors="replace", check=False)
    if child.returncode:
        lines = child.stderr.strip().splitlines()
        raise UnavailableError(lines[-1] if lines else f"Preparing {name!r} ended with status {child.returncode}.")


def usable_cores() -> int:
    """The cores this process may use: its affinity, within any container quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # no such file, or "max"
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        cores = min(cores, -(-int(quota) // int(period)))
    return cores


def _yield_to_requests() -> None:
    """Lower this thread's priority. Only Linux keeps one per thread."""
    if sys.platform == "linux":
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), 10)


class Int8Embedder:
    """One unpadded text per call and one single-threaded call per core, which beats batching on a CPU."""

    def __init__(self, name: str, copy: Int8Copy) -> None:
        import onnxruntime

        from longthread.models.model_tokens import ModelTokenizer

        self.name = name
        self._copy = copy
        self._tokenizer = ModelTokenizer(copy.folder)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.enable_mem_pattern = False  # a pattern serves one length of text only, and costs memory
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(
            str(copy.folder / MODEL_FILE), options, providers=["CPUExecutionProvider"]
        )
        self._pool = ThreadPoolExecutor(usable_cores(), "longthread-embed", _yield_to_requests)
        self._query_pool = ThreadPoolExecutor(usable_cores(), "longthread-query")

    def embed(self, texts: Sequence[str], *, query: bool = False) -> Vectors:
        if query:  # somebody is waiting: do not queue behind an import
            others = self._query_pool.map(self._one, [self._copy.query_prompt + text for text in texts[1:]])
            return unit(np.stack([self._one(self._copy.query_prompt + texts[0]), *others]))
        return unit(np.stack(list(self._pool.map(self._one, [self._copy.document_prompt + text for text in texts]))))

    def _one(self, text: str) -> Vectors:
        """A text beyond the model's length limit gets the mean of its pieces."""
        pieces = [np.array([ids], dtype=np.int64) for ids in self._tokenizer.inputs(text, self._copy.max_tokens)]
        return np.sum([self._session.run(None, {"ids": ids})[0][0] * ids.size for ids in pieces], 0, np.float32)  # type: ignore[no-any-return]
