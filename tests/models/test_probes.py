import tomllib
from pathlib import Path

import numpy as np
import pytest

from longthread import Settings
from longthread.models.probes import ProbeCache
from tests.fakes import FakeEmbedder

HELD_OUT = Path(__file__).parents[2] / "benchmarks" / "labels" / "inputs_held_out.toml"


@pytest.mark.model
def test_the_kinds_of_unseen_inputs_are_recognised_in_both_languages(real_embedder):
    probes = ProbeCache(real_embedder, Settings().cache_dir).get(384)
    right = {True: [], False: []}
    for kind, lines in tomllib.loads(HELD_OUT.read_text(encoding="utf-8")).items():
        texts = lines.strip().splitlines()
        for text, vector in zip(texts, real_embedder.embed(texts, query=True), strict=True):
            chances = probes.kinds_of(vector)
            right[text.isascii()].append(max(chances, key=chances.get) == kind)
    assert np.mean(right[True]) > 0.8 and np.mean(right[False]) > 0.75


def test_probes_are_learnt_once_and_again_if_their_file_is_damaged(tmp_path):
    learnt = ProbeCache(FakeEmbedder(), tmp_path).get(256)
    (down := FakeEmbedder()).go_down()
    assert np.array_equal(ProbeCache(down, tmp_path).get(256).kinds, learnt.kinds)
    (file,) = (tmp_path / "probes").iterdir()
    file.write_bytes(file.read_bytes()[:500])
    assert np.array_equal(ProbeCache(FakeEmbedder(), tmp_path).get(256).kinds, learnt.kinds)


def test_a_cache_that_cannot_be_written_is_no_error(tmp_path):
    (tmp_path / "probes").write_text("a file, where the folder should be")
    assert ProbeCache(FakeEmbedder(), tmp_path).get(256).lasting.shape == (257,)
