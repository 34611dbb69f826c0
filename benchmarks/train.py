"""Train the reader's model of which blocks are a page's content, and write its weights.

    python -m benchmarks.train PAGES.jsonl.xz

Each line of the file is a page, with its `url`, its `html` and the `truth` that it should give.
The trees learn from scores of names that were fitted without that page's host, as new pages' are.
"""

import json
import lzma
import re
import sys
import zlib
from collections import Counter
from pathlib import Path
from urllib.parse import urlsplit

import lightgbm
import msgspec
import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression

from gateway.reader.extract import html
from gateway.reader.extract.html import model
from gateway.reader.extract.html.features import Features, name_words, names_of

CREDIT = (
    "Trained on the dev split of WCXB v1.0, by Murrough Foley, CC-BY-4.0: "
    "https://github.com/Murrough-Foley/web-content-extraction-benchmark"
)
FOLDS = 4
MIN_HOSTS = 6
TREES = 70
BOOSTING = {
    "objective": "binary",
    "num_leaves": model.LEAVES,
    "learning_rate": 0.13,
    "feature_fraction": 0.4,
    "min_sum_hessian_in_leaf": 300,
    "max_bin": 63,
    "deterministic": True,
    "force_col_wise": True,
    "seed": 1,
    "verbose": -1,
}


class Page:
    def __init__(self, line):
        document = html.parse(line["html"].encode(errors="replace"), "utf-8")
        self.title = html.Head(document, line["url"]).title
        self.layout = html.layout_of(document, whole=False)
        self.host = urlsplit(line["url"]).hostname or ""
        self.fold = zlib.crc32(self.host.encode()) % FOLDS
        self.names = names_of(self.layout)
        texts = [_words(block.text) for block in self.layout.blocks]
        truth = _words(line["truth"])
        self.labels = _labels(texts, truth)
        sizes = np.array([len(text) + 1.0 for text in texts])
        found = sizes[self.labels].sum()
        self.usable = found > 0.5 * len(truth) > 0
        # Each page counts alike, and within it each word, as they do in the score.
        self.weights = sizes / (found + 0.25 * sizes.sum() + 1)


def _words(text):
    return re.findall(r"\w+", text.lower())


def _labels(texts, truth):
    """A block is content if most of its runs of three words are in the truth."""
    runs = {n: set(zip(*(truth[i:] for i in range(n)), strict=False)) for n in (1, 2, 3)}

    def is_in_truth(words):
        own = list(zip(*(words[i:] for i in range(min(3, len(words)))), strict=False))
        return bool(own) and 2 * sum(run in runs[len(run)] for run in own) > len(own)

    labels = np.array([is_in_truth(words) for words in texts], dtype=bool)
    # A word or two are found anywhere, so they also need a longer block of content nearby.
    sure = np.array([len(words) > 3 for words in texts], dtype=bool)
    places = np.flatnonzero(sure)
    for index in np.flatnonzero(labels & ~sure) if len(places) else ():
        at = np.searchsorted(places, index)
        near = places[max(at - 1, 0) : at + 1]
        labels[index] = (labels[near] & (abs(near - index) < 12)).any() or labels[
            max(index - 4, 0) : index + 5
        ].all()
    return labels


def name_examples(page):
    """Each box's words, with how much of its text is content and how much is not."""
    for box, names in zip(page.layout.boxes[1:], page.names[1:], strict=True):
        weights, labels = page.weights[box.start : box.end], page.labels[box.start : box.end]
        if total := weights.sum():
            scale = np.sqrt(total) / total
            yield name_words(names), weights[labels].sum() * scale, weights[~labels].sum() * scale


def name_weights(pages):
    """Return the weights from all pages, and then those from all but each fold."""
    rows = [(page, *example) for page in pages for example in name_examples(page)]
    hosts = Counter(word for _, word in {(row[0].host, word) for row in rows for word in row[1]})
    known = sorted(word for word, count in hosts.items() if count >= MIN_HOSTS)
    matrix = CountVectorizer(analyzer=list, vocabulary=known).transform(row[1] for row in rows)
    folds, weights = np.array([row[0].fold for row in rows]), np.array([row[2:] for row in rows]).T
    found = []
    for left_out in (None, *range(FOLDS)):
        sides, places = np.nonzero(weights * (folds != left_out))
        fitted = LogisticRegression(alpha=2, max_iter=300)
        fitted.fit(matrix[places], 1 - sides, weights[sides, places])
        pairs = zip(known, fitted.coef_[0].round(2).tolist(), strict=True)
        found.append({word: weight for word, weight in pairs if abs(weight) >= 0.03})
    return found


def boosted(pages, rows):
    weights = np.concatenate([page.weights for page in pages])
    data = lightgbm.Dataset(
        np.concatenate([each.T for each in rows]),
        np.concatenate([page.labels for page in pages]),
        weight=weights / weights.mean(),
    )
    booster = lightgbm.train(BOOSTING, data, TREES)
    return [_tree(each["tree_structure"]) for each in booster.dump_model()["tree_info"]]


def _tree(root):
    tree = model.Tree([], [], [], [])

    def add(node):
        if "leaf_value" in node:
            tree.leaves.append(round(node["leaf_value"], 4))
            return
        first = len(tree.leaves)
        add(node["left_child"])
        tree.features.append(node["split_feature"])
        tree.thresholds.append(float(f"{node['threshold']:.5g}"))
        tree.masks.append((1 << len(tree.leaves)) - (1 << first))
        add(node["right_child"])

    add(root)
    missing = [0] * (model.LEAVES - len(tree.leaves))
    return model.Tree(*(values + missing for values in msgspec.structs.astuple(tree)))


def train(lines):
    pages = [page for page in map(Page, lines) if page.usable]
    names, *without = name_weights(pages)
    rows = []
    for page in pages:
        scores = [model.name_score(without[page.fold], each) for each in page.names]
        rows.append(Features(page.layout, page.title, scores).rows())
    return model.Weights(CREDIT, names, boosted(pages, rows))


if __name__ == "__main__":
    with lzma.open(sys.argv[1], "rt", encoding="utf-8", newline="\n") as file:
        weights = train(map(json.loads, file))
    Path(model.__file__).with_suffix(".json").write_bytes(msgspec.json.encode(weights) + b"\n")
