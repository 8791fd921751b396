"""Choose the mix of `blend`'s experts, from held-out target records and the pool alone.

A mix that is fitted to held-out records learns what they have in common, be it a subject or a kind of text. But it may
learn what sets the target apart from the whole pool, wanted records included, such as a benchmark's markup. Then hardly
any pool record scores as the target does, and a fixed mix that goes by the subject takes its place.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from selector.methods.blend.experts import Experts
from selector.methods.wanted import FEW_SHARE, STRAYS, depth, estimate_wanted, rising_logistic

BY_SUBJECT = {"subject": 1, "pool_style": 0.4, "bayes": 0.35}
BY_WORDS = ("subject", "meaning", "words")
AS_TYPED = ("subject", "meaning", "wording", "bayes", "as_typed")
RIDGE = 5.0
POOL_WEIGHT = 10  # times the target's, when a mix is fitted
DEPTHS = {"words": (0.15, 0.3), "as_typed": (0.03, 0.12)}  # at which an expert is not trusted, and is trusted in full
MATCHES = (0.3, 0.55)  # likewise, the share of the words' matches in the pool that are typed as the target is too
REMOTE = (1.0, 1.4)  # times as high as the pool's best that the target scores, between which it stands alone
OUTSTANDING = 5  # a standard score that chance does not give to so many, however far the target is
COMMON = (0.06, 0.15)  # shares of the pool that are wanted, between which word counts take over from word vectors
TINY, SMALL = 12, 70  # records: half enough to fit a mix, and to trust word counts alone


@dataclass(frozen=True)
class HeldOut:
    """The standard scores that one part's experts give to records that they have not seen, a column for each."""

    target: np.ndarray
    pool: np.ndarray

    def trusts(self) -> tuple[float, float, float, float]:
        """Return how far the pool speaks for `meaning` alone, for word counts, for `BY_WORDS`, and for `AS_TYPED`."""
        typed, words = (self._matches(name) for name in ("as_typed", "words"))
        other_typing = np.interp(np.log(typed / words), np.log(MATCHES), [1, 0])
        in_words = self._trust("words")  # or its matches are chance ones, as for a rare kind of text, and prove nothing
        return self._remoteness(), self._commonness(), in_words, self._trust("as_typed") * (1 - in_words * other_typing)

    def _remoteness(self) -> float:
        """Where the pool has little or nothing on the subject, its nearest records would lead to their own."""
        target, pool = self._scores("meaning")
        best = max(np.quantile(pool, 1 - FEW_SHARE / 2), 1)
        return float(np.interp(min(np.median(target), OUTSTANDING) / best, REMOTE, [0, 1]))

    def _commonness(self) -> float:
        """Word vectors play down what much of the pool has, and so find only the nearest corner of a large domain."""
        target, pool = self._scores("bayes")
        wanted = np.mean(pool >= estimate_wanted(target, pool).threshold)
        return float(np.interp(wanted, COMMON, [0, 1])) * _sureness(len(target), SMALL)

    def _trust(self, name: str) -> float:
        """How far the pool bears out what this expert has learned."""
        return float(np.interp(depth(*self._scores(name)), DEPTHS[name], [0, 1]))

    def _matches(self, name: str) -> int:
        target, pool = self._scores(name)
        return int(np.count_nonzero(pool >= np.median(target))) + STRAYS

    def _scores(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        column = Experts._fields.index(name)
        return self.target[:, column], self.pool[:, column]


def best_mix(parts: list[HeldOut]) -> np.ndarray:
    """Return a share for each expert, which all parts of the target have in common."""
    target = np.vstack([part.target for part in parts])
    pool = np.vstack([part.pool[number :: len(parts)] for number, part in enumerate(parts)])

    def unit(shares: np.ndarray) -> np.ndarray:
        return shares / ((pool @ shares).std() or 1)

    by_subject = unit(_named({**BY_SUBJECT, "bayes": BY_SUBJECT["bayes"] * _sureness(len(target), TINY)}))
    if not len(target):
        return by_subject
    held = [part for part in parts if len(part.target)]
    remote, common, *trusts = np.average([part.trusts() for part in held], 0, [len(part.target) for part in held])
    for name, trust in ("meaning", remote), ("bayes", common):
        by_subject = by_subject + trust * (unit(_named({name: 1})) - by_subject)
    shares = by_subject
    for names, trust in zip((BY_WORDS, AS_TYPED), trusts):
        fair = [name for name in names if len(parts) == 1 or name != "meaning"]  # which the parts were drawn to suit
        if trust and (fitted := _fitted(target, pool, fair)).any():
            shares = shares + trust * (unit(fitted) - shares)
    return by_subject + _sureness(len(target) // len(parts), TINY) * (shares - by_subject)


def _fitted(target: np.ndarray, pool: np.ndarray, names: list[str]) -> np.ndarray:
    """The mix of these experts that tells target from pool best; all 0 if none can."""
    is_target = np.arange(len(target) + len(pool)) < len(target)
    inputs = np.vstack([target, pool]) * np.isin(Experts._fields, names)
    return rising_logistic(inputs, is_target * 1.0, ~is_target * POOL_WEIGHT * len(target) / len(pool), RIDGE)[1:]


def _named(shares: Mapping[str, float]) -> np.ndarray:
    return np.array([shares.get(name, 0.0) for name in Experts._fields])


def _sureness(records: int, half_sure: int) -> float:
    return records**2 / (records**2 + half_sure**2)
