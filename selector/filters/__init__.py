"""What keeps a record out of a subset, whatever its score."""

# A record that several filters would drop is counted under the first. Those that see the whole pool come last.
FILTERS = [
    "selector.filters.length_limits:LengthLimits",
    "selector.filters.overlap:Exclude",
    "selector.filters.pairs.clean:CleanPairs",
    "selector.filters.duplicates:Dedup",
    "selector.filters.counting:CountWith",
    "selector.filters.near_duplicates:NearDedup",  # last, so that no record goes for one that is then dropped
]
