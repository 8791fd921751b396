"""A run's summary in words."""

from collections.abc import Iterator
from typing import Any

PASSED_OVER = {
    "without_tokens": "without tokens",
    "skipped": "bad",
    "excluded": "that overlap the test set",
    "repeats": "repeats",
    "outside_length_limits": "outside the length limits",
}


def describe(summary: dict[str, Any]) -> Iterator[str]:
    method, seconds = summary["settings"]["method"], summary["seconds"]
    method += f" and {rerank}" if (rerank := summary["settings"].get("rerank")) else ""
    if pool := summary.get("pool"):
        yield f"Scored {pool['records']:,} records ({pool['tokens']:,} tokens) with {method} in {seconds:.1f} s."
        if reasons := [f"{pool[name]:,} {reason}" for name, reason in PASSED_OVER.items() if pool.get(name)]:
            yield f"Passed over: {', '.join(reasons)}."
    if fit := summary.get("fit"):
        yield f"Fitted {method} against {fit['sampled_records']:,} sampled records in {seconds:.1f} s."
        if fit["auc"] is not None:
            yield f"A held-out target record outscores a pool record {fit['auc']:.1%} of the time."
    if cutoff := summary.get("cutoff"):
        yield (
            f"Automatic cut-off at score {cutoff['threshold']:.4g}: {cutoff['target_recall']:.0%} of held-out target "
            f"records reach it and {cutoff['pool_share']:.1%} of the pool"
            + (", the best balance of recall and purity." if cutoff["finding"] == "alike" else ".")
        )
    if (selected := summary.get("selected")) and pool:
        share = selected["records"] / max(pool["records"], 1)
        lowest = f", lowest score {selected['lowest_score']:.4g}" if selected["records"] else ""
        yield f"Selected {selected['records']:,} records ({share:.1%}), {selected['tokens']:,} tokens{lowest}."
    if epochs := summary.get("epochs"):
        yield f"Wrote {len(epochs)} epochs, from {epochs[0]:,} to {epochs[-1]:,} records; {sum(epochs):,} in all."
    if weights := summary.get("weights"):
        yield (
            f"Weights: exponent {weights['exponent']:.3g}, effective sample size "
            f"{weights['effective_sample_size']:,.0f} ({weights['effective_share']:.0%} of the "
            f"{'fitted sample' if summary.get('from_model') else 'records'})"
            + (f"; {weights['clipped']:,} clipped." if weights["clipped"] else ".")
        )
