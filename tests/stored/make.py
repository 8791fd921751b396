"""Write vN.tar.xz: what users may have stored with this release. Run it once for each new format version."""

import os
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np

HERE = Path(__file__).absolute().parent
sys.path.append(str(HERE.parent))

from samples import COURT, FEW, POOL, TARGET, sentences, write_lines  # noqa: E402

from selector import Selector, tune  # noqa: E402
from selector.methods import METHODS  # noqa: E402

SETTINGS = {name: {"method": name} for name in METHODS if name != "neural-ce-diff"}  # whose weights are too large
SETTINGS["bert-cosine"] |= {"cache": "cache"}
SETTINGS |= {"reranked": {"method": "tvo", "rerank": "js"}, "shared": {"method": "ce-diff"}}
SETTINGS |= {"pieces": {"method": "ce-diff", "tokenizer": "sentencepiece", "pieces": 300}}
SETTINGS |= {"taught": {"teacher": "tvo"}, "labelled": {}}
SETTINGS |= {"avoiding": {"method": "ce-diff"}, "each": {"method": "ce-diff"}}
SETTINGS |= {"parts": {}, "two-steps": {}, "guided": {}}
SETTINGS |= {"own": {"method": "ce-diff", "target_lm": "lm/target.arpa"}}

with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    target, pool = write_lines("target.txt", TARGET[:20]), write_lines("pool.txt", POOL[:24])
    os.utime(pool, (1e9, 1e9))
    with Selector("ce-diff", work_dir="work").fit(target, pool) as selector:
        selector.score(pool)
        selector.export_arpa("lm")
    for name, settings in SETTINGS.items():
        selector = Selector(**settings)
        if name == "shared":
            selector.fit([target, POOL[30:50]], pool, share=[1, 2])
        elif name == "labelled":
            selector.fit(pool=pool, labelled=FEW)
        elif name == "avoiding":
            selector.fit(target, pool, avoid=sentences(COURT, 20, seed=5))
        elif name == "parts":
            selector.fit(TARGET[:40] + sentences(COURT, 40, seed=5), POOL[:100] + sentences(list("bcdfghjk"), 400, 6))
            assert selector.select(pool, k=1).summary["parts"]
        elif name == "two-steps":
            selector.fit(target, POOL + sentences(COURT, 500, seed=5))
        elif name == "guided":
            selector.fit(pool=POOL[:200], query="butter, flour and an oven", labelled=FEW)
        elif name == "each":
            selector.fit({"one": target, "other": POOL[30:50]}, pool, each=True)
        else:
            selector.fit(target, pool)
        selector.save(f"{name}.model")
    tune(target=target, pool=pool, k=5, command="wc -w <", trials=3, work_dir="tuning", output="tuned.model")
    for path in Path().glob("*.model"):
        selector = Selector.load(path)
        np.save(path.with_suffix(".npy"), [selector.score(pool), selector.weights(pool)])
    with tarfile.open(HERE / f"v{sys.argv[1]}.tar.xz", "x:xz") as archive:
        for name in sorted(os.listdir()):
            archive.add(name, filter=lambda member: member.replace(uid=0, gid=0, uname="", gname="", deep=False))
