"""Write chats-1.tar.xz: work directories of 0.1.0, which read chats and test sets otherwise. Run it with 0.1.0."""

import os
import sys
import tarfile
import tempfile
from pathlib import Path

HERE = Path(__file__).absolute().parent
sys.path.append(str(HERE.parent))

from samples import FEW, POOL, TARGET, write_objects  # noqa: E402

from selector.cli.main import run  # noqa: E402

READ = "--field messages --workers 1 --pool bare.jsonl prompted.jsonl"
TUNE = f"tune {READ} -k 5 --trials 3 -o tuned.model"
COMMANDS = {
    "plain": f"score {READ} --method ce-diff --target target.jsonl --avoid avoid.jsonl -o plain.txt",
    "each": f"score {READ} --method ce-diff --each --target target.jsonl avoid.jsonl -o each.txt",
    "labelled": f"score {READ} --labelled labelled.jsonl -o labelled.txt",
    "tuned": f"{TUNE} --target target.jsonl",
    "excluding": f"{TUNE} --target bare-target.jsonl --exclude test.jsonl",
}


def chats(texts, prompt="You are a cook who answers a judge."):
    system = [{"role": "system", "content": prompt}] if prompt else []
    return [{"messages": [*system, {"role": "user", "content": text}]} for text in texts]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        write_objects("target.jsonl", chats(TARGET[:40]))
        write_objects("bare-target.jsonl", chats(TARGET[:40], None))
        write_objects("avoid.jsonl", chats(POOL[100:120]))
        write_objects("test.jsonl", [chat | {"answer": POOL[50]} for chat in chats(POOL[:3], None)])
        write_objects("labelled.jsonl", [chats([each["text"]])[0] | {"label": each["label"]} for each in FEW])
        for name, records in {"bare.jsonl": chats(POOL[:40], None), "prompted.jsonl": chats(POOL[40:80])}.items():
            os.utime(write_objects(name, records), (1e9, 1e9))
        for name, command in COMMANDS.items():
            assert run([*command.split(), "--work-dir", name]) == 0
            Path(f"{name}.command").write_text(f"{command} --work-dir {name}")
        with tarfile.open(HERE / "chats-1.tar.xz", "x:xz") as archive:
            for name in sorted(os.listdir()):
                archive.add(name, filter=lambda member: member.replace(uid=0, gid=0, uname="", gname="", deep=False))
