"""Write index-N.tar.xz: an index of each kind, with a model and its choice. Run it once for each new format version."""

import os
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np

HERE = Path(__file__).absolute().parent
sys.path.append(str(HERE.parent))

from samples import POOL, TARGET, write_lines, write_objects  # noqa: E402
from test_index import clustered  # noqa: E402

import selector  # noqa: E402
from selector.indexes import store as finder  # noqa: E402
from selector.indexes import store as index  # noqa: E402

with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    texts, records = write_lines("pool.txt", POOL[:24]), write_objects("pool.jsonl", clustered(300, 1))
    write_objects("target.jsonl", clustered(20, 2, [3]))
    for pool in (texts, records):
        os.utime(pool, (1e9, 1e9))
    for kind in ("embedded", "exact", "compressed"):
        finder.EXACT_UP_TO = 0 if kind == "compressed" else 1000
        pool, target, field = (texts, TARGET[:20], None) if kind == "embedded" else (records, "target.jsonl", "vec")
        selector.index(pool=pool, vector_field=field, output=kind)
        selector.fit(index=kind, target=target, method="bert-classifier", output=f"{kind}.model")
        best = selector.Selector.load(f"{kind}.model").select(pool, k=10, index=kind)
        np.savez(f"{kind}.npz", indices=best.indices, scores=best.scores)
    with tarfile.open(HERE / f"index-{index.FORMAT_VERSION}.tar.xz", "x:xz") as archive:
        for name in sorted(os.listdir()):
            archive.add(name, filter=lambda member: member.replace(uid=0, gid=0, uname="", gname="", deep=False))
