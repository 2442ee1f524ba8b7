"""Refits longthread/retrieval/constraints.npz from labels/constraints.toml: `python benchmarks/fit_constraints.py`.

Each kind of constraint gets a linear model of its requests and one of its statements. The figures printed are
cross-validated.
"""

import tomllib
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

from longthread import retrieval
from longthread.models.embedders import open_embedder
from longthread.settings import Settings

TABLES = tomllib.loads((Path(__file__).parent / "labels" / "constraints.toml").read_text(encoding="utf-8"))


def main() -> None:
    embedder, weights = open_embedder(Settings()), {}
    for side in ("requests", "constraints"):
        texts = sorted({text for table in TABLES.values() for text in table[side]})
        vectors = embedder.embed(texts)
        truths = np.array([np.isin(texts, table[side]) for kind, table in TABLES.items() if kind != "none"])
        model = LogisticRegression(C=20, max_iter=300, class_weight="balanced")
        found = np.array([cross_val_predict(model, vectors, truth) for truth in truths])
        print(f"{side}: precision {truths[found].mean():.2f}, recall {found[truths].mean():.2f}")
        layers = [np.append(model.fit(vectors, truth).coef_[0], model.intercept_) for truth in truths]
        weights[side] = np.column_stack(layers).astype(np.float32)
    np.savez_compressed(Path(retrieval.__file__).with_name("constraints.npz"), model=np.array(embedder.name), **weights)


if __name__ == "__main__":
    main()
