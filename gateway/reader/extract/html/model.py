"""The model that says how likely each block is to be a page's content.

It is a weight for each word in the names of boxes, and boosted trees over `Features`.
`benchmarks/train.py` makes `model.json` from WCXB v1.0 (Murrough Foley, CC-BY-4.0).
"""

from functools import cache, lru_cache, partial
from importlib.resources import files

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from gateway.reader.extract.html.blocks import Layout
from gateway.reader.extract.html.features import Column, Features, name_words

LEAVES = 16
_BLOCKS_AT_ONCE = 512
_FIRST_CLEAR_BIT = np.bitwise_count(np.arange(1 << LEAVES) & ~np.arange(1, (1 << LEAVES) + 1))


class Tree(Struct, array_like=True):
    """A split whose feature is above its threshold rules out the leaves in its mask of bits.

    The first leaf that is not ruled out is the one that a walk of the tree would reach.
    """

    features: list[int]
    thresholds: list[float]
    masks: list[int]
    leaves: list[float]


class Weights(Struct):
    credit: str
    names: dict[str, float]
    """What each word in a box's class or id says for its being content."""
    trees: list[Tree]


class Forest:
    def __init__(self, trees: list[Tree]) -> None:
        self._features = np.array([tree.features for tree in trees]).T
        self._thresholds = np.array([tree.thresholds for tree in trees], np.float32).T[..., None]
        self._masks = np.array([tree.masks for tree in trees], np.uint16).T[..., None]
        self._leaves = np.array([tree.leaves for tree in trees], np.float32).ravel()
        self._offsets = np.arange(len(trees))[:, None] * LEAVES

    def predict(self, rows: NDArray[np.float32]) -> Column:
        ruled_out = np.zeros((len(self._offsets), rows.shape[1]), np.uint16)
        splits = zip(self._features, self._thresholds, self._masks, strict=True)
        for features, thresholds, masks in splits:
            ruled_out |= (rows[features] > thresholds) * masks
        leaves = self._leaves.take(_FIRST_CLEAR_BIT.take(ruled_out) + self._offsets)
        return np.asarray(1 / (1 + np.exp(-leaves.sum(0, np.float64))))


class Model:
    def __init__(self, weights: Weights) -> None:
        self._forest = Forest(weights.trees)
        self._name_score = lru_cache(maxsize=4096)(partial(name_score, weights.names))

    def features(self, layout: Layout, title: str, names: list[str]) -> Features:
        return Features(layout, title, list(map(self._name_score, names)))

    def predict(self, features: Features) -> Column:
        starts = range(0, len(features.size), _BLOCKS_AT_ONCE)
        some = (features.rows(start, _BLOCKS_AT_ONCE) for start in starts)
        return np.concatenate(list(map(self._forest.predict, some)))


def name_score(weights: dict[str, float], names: str) -> float:
    return sum([weights[word] for word in name_words(names) if word in weights])


@cache
def shipped_model() -> Model:
    encoded = files(__package__).joinpath("model.json").read_bytes()
    return Model(msgspec.json.decode(encoded, type=Weights))
