"""A run's summary, as data and in words."""

import json
import math
from collections.abc import Iterator, Mapping
from typing import Any

from selector.result_tables import size_lines

PASSED_OVER = {
    "without_tokens": "without tokens",
    "skipped": "bad",
    "unmet_condition": "that do not meet --where",
    "excluded": "that overlap the test set",
    "untranslated": "untranslated",
    "wrong_language": "in the wrong language",
    "unequal_lengths": "of unequal lengths",
    "misaligned": "that are not translations of each other",
    "repeats": "repeats",
    "near_repeats": "near-repeats",
    "outside_length_limits": "outside the length limits",
}
SHOWN_INPUTS = 40
NOT_PASSED_OVER = ("records", "tokens", "copies_of_target")


class Summary(dict[str, Any]):
    """A run's settings and counts, as `--summary` writes them. `print` gives it in words."""

    fixed_scale = False  # whether the weights' figures are of the fitted sample
    examples: Mapping[str, list[str]] = {}  # selected texts by their heading, for a terminal and never a file

    @classmethod
    def of(cls, facts: dict[str, Any], fixed_scale: bool) -> "Summary":
        summary = cls(facts)
        summary.fixed_scale = fixed_scale
        return summary

    def __str__(self) -> str:
        return "\n".join(_describe(self))


def as_json(value: Any) -> str:
    return json.dumps(finite(value), indent=2)


def finite(value: Any) -> Any:
    """Return the value with None for infinity and NaN, which JSON lacks."""
    if isinstance(value, dict):
        return {key: finite(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _passed_over(counts: dict[str, int]) -> list[str]:
    """A filter that has no words here is described by its reason."""
    words = PASSED_OVER | {name: name.replace("_", " ") for name in counts if name not in PASSED_OVER}
    return [f"{counts[name]:,} {words[name]}" for name in words if counts.get(name) and name not in NOT_PASSED_OVER]


def _methods(settings: dict[str, Any]) -> str:
    first = settings.get("method")
    if first == "labelled":
        return "a model of the labels"
    if settings.get("teacher"):
        first = f"{first} (taught by {settings['teacher']})"
    return " and ".join(filter(None, (first, settings.get("rerank"))))


def _considered(pool: dict[str, int]) -> int:
    return pool["records"] - pool.get("unmet_condition", 0)


def provenance_lines(provenance: dict[str, Any]) -> Iterator[str]:
    yield f"Made by selector {provenance['version']}, as by:"
    yield f"  {provenance['command']}"
    yield "From:"
    for each in provenance["inputs"][:SHOWN_INPUTS]:
        size = "" if each["bytes"] is None else f", {each['bytes']:,} bytes"
        yield f"  {each['option']} {each['name']}{size}, {each['fingerprint'] or 'no fingerprint'}"
    if others := provenance["inputs"][SHOWN_INPUTS:]:
        yield f"  and {len(others):,} more, which the JSON lists"
    if "model" in provenance:
        yield "The model:"
        yield from (f"  {line}" for line in provenance_lines(provenance["model"]))


def model_lines(model: dict[str, Any]) -> Iterator[str]:
    """Say what a model file is."""
    settings = ", ".join(f"{name}={value}" for name, value in model["settings"].items() if value is not None)
    against = f", fitted against {model['fit']['sampled_records']:,} sampled records" if "fit" in model else ""
    yield f"A selector model{against}: {settings}."
    yield from _results(Summary(model))
    yield from provenance_lines(model["provenance"]) if model["provenance"] else ["It does not record its inputs."]


def _describe(summary: Summary) -> Iterator[str]:
    method = _methods(summary["settings"])
    took = f" in {summary['seconds']:.1f} s" if "seconds" in summary else ""
    each = summary.get("each", ())
    if index := summary.get("index"):
        kind, source = "exact" if index["exact"] else "compressed", summary["settings"]["encoder"]
        yield f"Indexed {index['records']:,} records by {source}{took}: {kind}, {index['bytes'] / 1e6:,.1f} MB on disk."
        if left_out := _passed_over({reason: index[reason] for reason in ("without_tokens", "skipped")}):
            yield f"Passed over: {', '.join(left_out)}."
    elif pool := summary.get("pool"):
        size = f"{_considered(pool):,}" + (f" of {pool['records']:,}" if pool.get("unmet_condition") else "")
        size += f" records ({pool['tokens']:,} tokens)"
        yield f"Scored {size} with {method}{took}." if method else f"Checked {size}{took}."
    elif fit := summary.get("fit"):
        yield f"Fitted {method} against {fit['sampled_records']:,} sampled records{took}."
    elif each:
        yield f"Fitted {method} to each target{took}."
    if not any("pool" in own for own in each):
        yield from _results(summary)
    if each and pool and "selected" not in each[0]:
        yield f"Columns: {', '.join(own['target'] for own in each)}."
    for own in each:
        yield from (f"{own['target']}: {line}" for line in _results(Summary.of(own, summary.fixed_scale)))


def _corrections(found: dict[str, Any]) -> Iterator[str]:
    yield f"Corrected by {found['records']:,} graded records, of which {found['wanted']:,} are wanted."
    if found["auc"] is not None:
        yield (
            f"Where it had not seen them, a wanted one outscores an unwanted one {found['auc']:.0%} of the time; "
            f"without the corrections, {found['auc_before']:.0%}."
        )


def _precision(found: dict[str, Any]) -> str:
    low, high = found["interval"]
    return (
        f"Precision by the judge: {found['wanted'] / found['records']:.0%} (95% interval {low:.0%} to {high:.0%}), "
        f"from {found['records']:,} selected records drawn at random."
    )


def _agreement(found: dict[str, Any]) -> Iterator[str]:
    overall = "unknown" if found["rank_correlation"] is None else f"{found['rank_correlation']:.2f}"
    records, held = found["records"], found["held_out"]
    if found["with"] == "labels":
        yield f"Learned from {records:,} labels. Rank correlation on {held:,} held out: {overall}."
        yield f"Records labelled {found['least_wanted']:g} or more stand in for a target."
        return
    near = "" if found["near_the_top"] is None else f", and {found['near_the_top']:.2f} near the top"
    yield (
        f"The teacher scored {records:,} records. Rank correlation with it on {held:,} held out: "
        f"{overall} over the pool{near}."
    )


def _cutoff(cutoff: dict[str, Any], records: int) -> Iterator[str]:
    yield (
        f"Automatic cut-off at score {cutoff['threshold']:.4g}: it keeps {cutoff['pool_share']:.1%} of the pool, and "
        f"would keep {cutoff['target_recall']:.0%} of new text like the target."
    )
    if cutoff["share_range"] and cutoff["finding"] != "nothing":
        shares = cutoff["pool_share"], *cutoff["share_range"]
        least, likely, most = (_roughly(records * share) for share in (min(shares), shares[0], max(shares)))
        yield f"About {likely} records seem wanted; any number from {least} to {most} may be as good a cut."


def _gain(gain: float, exponent: float) -> str:
    if not exponent:
        return (
            "The weights are equal, as uneven ones would not help a language model: the pool is like the target "
            "already, or has nothing that is."
        )
    change = f"{abs(gain):.0%} {'lower' if gain > 0 else 'higher'}" if round(gain, 2) else "no lower"
    return f"With weights of this strength, a small language model's perplexity on unseen target text was {change}."


def _roughly(number: float) -> str:
    return f"{float(f'{number:.2g}'):,.0f}"


def _results(summary: Summary) -> Iterator[str]:
    if stand_ins := summary.get("settings", {}).get("stand_ins"):
        yield f"The {stand_ins:,} sampled records that are nearest to the description count as target records."
    if judge := summary.get("judge"):
        failed = f", and gave no grade for {judge['failed']:,}" if judge["failed"] else ""
        yield f"The judge was asked about {judge['asked']:,} records{failed}. Its answers are in {judge['answers']}."
    if found := summary.get("agreement"):
        yield from (_corrections if found["with"] == "corrections" else _agreement)(found)
    if (pool := summary.get("pool")) and (reasons := _passed_over(pool)):
        yield f"Passed over: {', '.join(reasons)}."
    if (fit := summary.get("fit")) and fit["auc"] is not None:
        yield f"New text like the target outscores a pool record {fit['auc']:.1%} of the time."
    if cutoff := summary.get("cutoff"):
        yield from _cutoff(cutoff, _considered(pool) if pool else 0)
    if (selected := summary.get("selected")) and pool:
        share = selected["records"] / max(_considered(pool), 1)
        lowest = f", lowest score {selected['lowest_score']:.4g}" if selected["lowest_score"] is not None else ""
        yield f"Selected {selected['records']:,} records ({share:.1%}), {selected['tokens']:,} tokens{lowest}."
    if "precision" in summary:
        yield _precision(summary["precision"])
    for part in summary.get("parts", ()):
        got = f": {part['selected']:,} records" if "selected" in part else ""
        yield f"Part of the target ({part['target_share']:.0%}; {', '.join(part['words'])}){got}."
    for target in summary.get("accounts", {}).get("targets", ()):
        yield "For {target}: {records:,} records, {tokens:,} tokens.".format(
            target=target["target"], **target["selected"]
        )
    if epochs := summary.get("epochs"):
        yield f"Wrote {len(epochs)} epochs, from {epochs[0]:,} to {epochs[-1]:,} records; {sum(epochs):,} in all."
    if weights := summary.get("weights"):
        yield (
            f"Weights: exponent {weights['exponent']:.3g}, effective sample size "
            f"{weights['effective_sample_size']:,.0f} ({weights['effective_share']:.0%} of the "
            f"{'fitted sample' if summary.fixed_scale else 'records'})"
            + (f"; {weights['clipped']:,} clipped." if weights["clipped"] else ".")
        )
        if weights["expected_gain"] is not None:
            yield _gain(weights["expected_gain"], weights["exponent"])
    if sizes := summary.get("sizes"):
        yield from size_lines(sizes)
