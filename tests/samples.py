"""Generated text from two made-up domains, which share their function words."""

import json
import os
import random
import subprocess
import sys
from pathlib import Path

import numpy as np

SELECTOR = [sys.executable, "-m", "selector"]
NOTICE = "Compiling for this machine, which takes some seconds; later runs will not need to."
COMMON = "the a of and to in with , on for then it".split()
KITCHEN = "stir whisk bake simmer butter flour crème purée onion garlic pan oven salt sauce dough chop 味 😋".split()
COURT = (
    "court shall tenant clause appeal notice party liable statute lease décret § hereby waive claim judge 法 12".split()
)


def sentences(words, count, seed):
    rng = random.Random(seed)
    vocabulary = COMMON + words
    weights = [1 / (1 + rank % len(COMMON)) ** 0.5 for rank in range(len(vocabulary))]
    return [
        " ".join([rng.choice(words), *rng.choices(vocabulary, weights, k=rng.randint(5, 14))]) for _ in range(count)
    ]


TARGET = sentences(KITCHEN, 200, seed=1)
WANTED = sentences(KITCHEN, 100, seed=2)
POOL = random.Random(0).sample(WANTED + sentences(COURT, 400, seed=3), 500)

GARDEN = "rose tulip soil compost prune hedge lawn seedling weed blossom mulch shrub spade orchard bulb fern".split()
SPORT = "goal striker referee stadium league coach penalty season tournament defender kick trophy fans match".split()
SKY = "planet orbit telescope galaxy comet lunar rocket asteroid solar nebula eclipse gravity astronaut star".split()
_WORDS = {"kitchen": KITCHEN, "garden": GARDEN, "court": COURT, "sport": SPORT, "sky": SKY}
_MIXED = [(name, text) for name, words in _WORDS.items() for text in sentences(words, 100, seed=20 + len(name))]
_NAMES, SUBJECTS = map(list, zip(*random.Random(0).sample(_MIXED, len(_MIXED))))
IS_OF = {name: np.array(_NAMES) == name for name in _WORDS}  # for each record of SUBJECTS


def write_lines(name, lines, end="\n", encoding="utf-8"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes("".join(line + end for line in lines).encode(encoding))
    return name


def read_lines(name):
    return Path(name).read_bytes().decode().split("\n")[:-1]


def snapshot():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def reviews(topic, cues, count, seed):
    """Labelled records. Half have a cue that all domains share, and all have one of `cues`, a list per label."""
    rng = random.Random(seed)
    labels = [rng.randrange(2) for _ in range(count)]
    return [
        {"text": f"{text} {rng.choice(cues[label])} {rng.choice(['', ['awful', 'superb'][label]])}", "label": label}
        for text, label in zip(sentences(topic, count, seed), labels)
    ]


OLD = reviews(COURT, [["void", "unjust"], ["valid", "fair"]], 300, seed=4)
FEW, NEW, HELD = (reviews(KITCHEN, [["burnt", "stale"], ["tasty", "crisp"]], n, n) for n in (24, 300, 200))


def write_objects(name, objects):
    return write_lines(name, [json.dumps(each, ensure_ascii=False) for each in objects])


def read_objects(name):
    return [json.loads(line) for line in read_lines(name)]


# A Gloo thread that frees its last tensor while the interpreter shuts down aborts the process, so a rank skips that.
ONE_RANK = """
import os, runpy, sys, torch
sys.path.insert(0, os.path.dirname(sys.argv[1]))
runpy.run_path(sys.argv[1], run_name="__main__")
torch.distributed.barrier()
os._exit(0)
"""


def run_as_two_ranks(script):
    """Run it in two processes that torch.distributed joins over loopback."""
    environment = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(20000 + os.getpid() % 10000), "WORLD_SIZE": "2"}
    environment |= os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", "LOCAL_WORLD_SIZE": "2"}
    command = [sys.executable, "-c", ONE_RANK, script]
    ranks = [subprocess.Popen(command, env=environment | {"RANK": n, "LOCAL_RANK": n}) for n in "01"]
    try:
        assert [rank.wait(240) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()


def messages(printed):
    """The bytes without the notice that a process gives if it happens to be the first to need a kernel."""
    return printed.replace(f"{NOTICE}\n".encode(), b"")
