"""The ways to spend a budget."""

# Each checks its own options, and the first that is asked for spends the budget. `Top` is always asked for.
STRATEGIES = [
    "selector.strategies.cover:Cover",
    "selector.strategies.sample:Resample",
    "selector.strategies.sample:Sample",
    "selector.strategies.strata:Strata",
    "selector.strategies.per_example:PerExample",
    "selector.strategies.base:Top",
]
