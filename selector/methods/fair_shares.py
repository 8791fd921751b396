"""Put the scores of a target's parts on one scale, whose top serves each part in its share.

A part's records come at its share's pace while it has wanted ones left. All parts run out at the same score, so that a
budget takes no unwanted record for one part while another still has wanted ones.
"""

import numpy as np

from selector.methods.damped import DEPTHS, Subject
from selector.methods.expert_mix import HeldOut
from selector.methods.wanted import HALF_SURE, estimate_wanted
from selector.text.counting import distinct, highest_first
from selector.text.damping import repeats_of, slots_of
from selector.text.text import Text

NAME_WORDS = 4


def subjects_of(names: list[list[str]], parts: list[HeldOut], mix: np.ndarray) -> list[Subject]:
    held, pools = ([each @ mix for each in side] for side in zip(*((part.target, part.pool) for part in parts)))
    shares = np.array(list(map(len, held))) / sum(map(len, held))
    steadied = (own if len(own) >= HALF_SURE else np.concatenate(held) for own in held)  # few say too little alone
    estimates = list(map(estimate_wanted, steadied, pools))

    curves = [np.quantile(pool, 1 - DEPTHS) for pool in pools]
    wanted = np.array([each.share for each in estimates]) + DEPTHS[0]
    used, haste = DEPTHS / wanted[:, None], np.log(shares / wanted) - np.log(shares / wanted).min()
    turns = np.log(used) - haste[:, None] * (used < 1)
    common = np.average([np.interp(turns, own, curve) for own, curve in zip(turns, curves)], 0, shares)
    each = zip(names, shares.tolist(), estimates, curves, common)
    return [Subject(name, share, estimate, own[::-1], to[::-1]) for name, share, estimate, own, to in each]


def names_of(target: Text, labels: np.ndarray, rarities: np.ndarray) -> list[list[str]]:
    """Return for each part the words that many of its records have, and few of the other parts' or the pool's.

    A word that the pool lacks is left out: it may be private, and a model is passed around.
    """
    words, owners = distinct(target.words.hashes), np.repeat(labels, target.counts + 1)
    is_counted = (repeats_of(target.words) == 0) & ~target.spans.is_symbol
    rarity = rarities[slots_of(words.keys)].astype(float)
    rarity[rarity == rarities.max()] = 0
    names = []
    for part, size in enumerate(np.bincount(labels)):
        own, others = (np.bincount(words.ids, is_counted & side) for side in (owners == part, owners != part))
        telling = (own / size - 2 * others / (len(labels) - size)) * rarity**2 * (own > 1)
        best = highest_first(telling, NAME_WORDS)
        names.append(target.spans.spell(words.firsts[best[telling[best] > 0]]))
    return names
