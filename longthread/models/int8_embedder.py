"""Serve an embedding model through its int8 ONNX copy, with no PyTorch in the process."""

import hashlib
import logging
import os
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from shutil import which

import numpy as np
from filelock import FileLock
from pydantic import BaseModel

from longthread.errors import UnavailableError
from longthread.models.embedding import Vectors, unit
from longthread.settings import DEFAULT_MODEL

_MANIFEST = "manifest.json"
_RECIPE = 2  # raise it only if old copies can no longer serve: a machine with no network cannot make a new one

log = logging.getLogger(__name__)


class Int8Copy(BaseModel):
    """A prepared model. Only the default one is prepared now, but release 0.2.0's copies of others serve as well."""

    folder: Path = Path()
    unusable: str | None = None
    """Why sentence-transformers must serve this model itself."""
    max_tokens: int = 512
    query_prompt: str = ""
    document_prompt: str = ""


def int8_copy(name: str, cache_dir: Path) -> Int8Copy:
    """The cached copy of a model. The first call for the default model makes it."""
    # Without NVIDIA's driver, PyTorch is not even imported.
    if which("nvidia-smi") and find_spec("sentence_transformers") and import_module("torch").cuda.is_available():
        return Int8Copy(unusable="it runs on the GPU")
    folder = _folder(name, cache_dir)
    if name == DEFAULT_MODEL and _read(folder).unusable:
        _prepare(folder)
    return _read(folder)


def is_prepared(cache_dir: Path) -> bool:
    """True if the default model needs no download."""
    return not _read(_folder(DEFAULT_MODEL, cache_dir)).unusable


def _folder(name: str, cache_dir: Path) -> Path:
    local = Path(name).expanduser()
    files = sorted((str(file), file.stat().st_mtime_ns) for file in local.rglob("*")) if local.is_dir() else []
    return cache_dir / "models" / hashlib.sha256(repr((name, files, _RECIPE)).encode()).hexdigest()[:16]


def _read(folder: Path) -> Int8Copy:
    try:
        return Int8Copy.model_validate_json((folder / _MANIFEST).read_bytes()).model_copy(update={"folder": folder})
    except (OSError, ValueError):
        return Int8Copy(unusable="it has no int8 copy")


def _prepare(folder: Path) -> None:
    """The manifest is written last, so an interrupted run is simply repeated."""
    from longthread.models.default_model import write_files

    try:
        with FileLock(folder / "lock"):
            if _read(folder).unusable:
                log.info("Downloading %s (220 MB) and preparing it. This happens once.", DEFAULT_MODEL)
                write_files(folder)
                (folder / _MANIFEST).write_text(Int8Copy().model_dump_json(exclude={"folder"}), encoding="utf-8")
    except OSError as error:
        raise UnavailableError(f"Cannot write to {folder} ({error.strerror}). Set LONGTHREAD_CACHE_DIR.") from None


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


class ModelTokenizer:
    """`tokenizers` normalises the text. If the copy has a SentencePiece model, that one cuts it."""

    def __init__(self, folder: Path) -> None:
        from sentencepiece import SentencePieceProcessor
        from tokenizers import Tokenizer

        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        unigram = folder / "unigram.model"
        self._unigram = SentencePieceProcessor(model_proto=unigram.read_bytes()) if unigram.exists() else None
        framed = self._tokenizer.encode("a")
        own = [at for at, sequence in enumerate(framed.sequence_ids) if sequence is not None]
        self._opening, self._closing = framed.ids[: own[0]], framed.ids[own[-1] + 1 :]

    def inputs(self, text: str, most: int) -> list[list[int]]:
        """The text as one input to the model, or as several if it has more than `most` tokens."""
        ids, size = self._ids(text), most - len(self._opening) - len(self._closing)
        return [[*self._opening, *ids[start : start + size], *self._closing] for start in range(0, len(ids) or 1, size)]

    def _ids(self, text: str) -> Sequence[int]:
        if self._unigram is None:
            return list(self._tokenizer.encode(text, add_special_tokens=False).ids)
        words = self._tokenizer.pre_tokenizer.pre_tokenize_str(self._tokenizer.normalizer.normalize_str(text))
        return list(self._unigram.encode("".join([word for word, _ in words])))


class Int8Embedder:
    """One unpadded text per call and one single-threaded call per core, which beats batching on a CPU."""

    def __init__(self, name: str, copy: Int8Copy) -> None:
        import onnxruntime

        self.name = name
        self._copy = copy
        self._tokenizer = ModelTokenizer(copy.folder)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.enable_mem_pattern = False  # a pattern serves one length of text only, and costs memory
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(
            str(copy.folder / "model.onnx"), options, providers=["CPUExecutionProvider"]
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
