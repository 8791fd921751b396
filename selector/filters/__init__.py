"""What keeps a record out of a subset, whatever its score."""

# A record that several filters would drop is counted under the first. Those that see the whole pool come last.
FILTERS = [
    "selector.filters.length:LengthLimits",
    "selector.filters.exclude:Exclude",
    "selector.filters.pairs:CleanPairs",
    "selector.filters.dedup:Dedup",
    "selector.filters.model_tokens:CountWith",
    "selector.filters.near_dedup:NearDedup",  # last, so that no record goes for one that is then dropped
]
