"""The summary's accounts: every record and token that was read is dropped, selected or not selected."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from selector.corpus.origins import Origins
from selector.files.spool import Spool
from selector.pipeline.run import Run
from selector.scan.budget import tokens_of
from selector.scan.ledger import READ, Entry, Ledger
from selector.scan.rows import Rows, each_once, in_pool_order, regroup

SELECTED = "selected"


def accounts(run: Run, chosen: Spool[Rows]) -> dict[str, Any]:
    """Tokens are the default tokeniser's, and a record that was drawn several times counts once."""
    ledger = Ledger()
    ledger.records, ledger.tokens = run.tally.ledger.records.copy(), run.tally.ledger.tokens.copy()
    for block in each_once(in_pool_order(chosen)) if run.plan.strategy.repeats_records else chosen:
        ledger.add(block, SELECTED)

    reasons = sorted({entry.fate for entry in ledger.records} - {READ, SELECTED})
    files = sorted({part.file for part in run.pool.sides[0].parts}) or [0]
    names = Origins(run.pool).names(np.array(files))
    found = _balance(ledger, files, reasons)
    found["files"] = [{"file": name, **_balance(ledger, [file], reasons)} for file, name in zip(files, names)]
    return found | {"targets": _by_target(run.target_names, chosen)} if run.target_names else found


def _balance(ledger: Ledger, files: list[int], reasons: list[str]) -> dict[str, Any]:
    def total(fate: str) -> dict[str, int]:
        entries = [Entry(file, fate) for file in files]
        return {
            "records": sum(ledger.records[entry] for entry in entries),
            "tokens": sum(ledger.tokens[entry] for entry in entries),
        }

    read, selected, dropped = total(READ), total(SELECTED), {reason: total(reason) for reason in reasons}
    left = {unit: read[unit] - selected[unit] - sum(each[unit] for each in dropped.values()) for unit in read}
    return {"read": read, "dropped": dropped, "not_selected": left, "selected": selected}


def _by_target(names: list[str], chosen: Iterable[Rows]) -> list[dict[str, Any]]:
    """These tokens are the budget's, as the shares are."""
    records, tokens = Counter[int](), Counter[int]()
    for block in regroup(chosen):
        for number in range(len(names)):
            is_own = block["target"] == number
            records[number] += int(is_own.sum())
            tokens[number] += int(tokens_of(block)[is_own].sum())
    return [
        {"target": name, "selected": {"records": records[number], "tokens": tokens[number]}}
        for number, name in enumerate(names)
    ]
