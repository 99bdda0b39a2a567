"""Random forests that predict each snapshot's outcome probability on each day ahead."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import csc_array

from app.forecasting.models.patient_forest.auc import compute_auc
from app.forecasting.models.patient_forest.features import WEEKDAY_COLUMN
from app.patients.panel import Flags, Indices
from app.timeseries.series import Floats

DEPTHS = (2, 4, 6, 8)
TREES, PAPER_TREES = 24, 500
# Splits are fitted on these days ahead and reused for all the others.
SPLIT_HORIZONS = np.array([1, 2, 4, 7, 12])
MIN_SPLIT_ROWS = 3000
VALIDATION_ROWS = 6000
MAX_WEEKDAY_ROWS = 200_000
# Prior sample size with which a node's probability is shrunk towards its parent's.
PARENT_WEIGHT = 30


@dataclass(frozen=True, eq=False)
class Forest:
    """One set of trees for all days ahead, each node holding a chance for every day.

    A tree cut short is the tree that a smaller depth would have grown, so depths are compared
    without growing any twice. Whole episodes are bagged, since their days are near copies.
    """

    trees: list[Any]
    leaf_probabilities: list[Floats]
    depth: int
    importance: Floats
    weekday_effects: Floats
    """(7, days ahead), in log odds. Too slight to split on, but it moves all patients at once."""

    @classmethod
    def fit(
        cls, features: Floats, outcomes: Floats, episodes: Indices, trees: int | None = None
    ) -> Forest:
        """`outcomes` has a column for each day ahead, NaN where it is not yet known."""
        from sklearn.tree import DecisionTreeRegressor

        rng = np.random.default_rng(0)
        known, labels = np.isfinite(outcomes), np.nan_to_num(outcomes)
        label_counts = np.hstack([labels, known], dtype=np.float32)
        split_columns = SPLIT_HORIZONS - 1
        usable, is_positive = (
            np.all(known[:, split_columns], axis=1),
            np.any(labels[:, split_columns], axis=1),
        )
        validation_rows = _sample_balanced_rows(
            rng, usable, is_positive, max(VALIDATION_ROWS, len(features) // 20)
        )
        # Trees differ most where the outcome is rare, so there it takes more of them, and larger.
        size_factor = 2 if np.sum(usable & is_positive) < MIN_SPLIT_ROWS / 2 else 1
        split_row_count = max(size_factor * MIN_SPLIT_ROWS, len(features) // 40)
        out_of_bag = np.zeros((len(DEPTHS), len(validation_rows), len(split_columns)))
        votes = np.zeros(len(validation_rows))
        fitted_trees, by_depth = [], []
        for seed in range(trees or size_factor * TREES):
            in_bag = (rng.random(int(episodes.max()) + 1) < 0.632)[episodes]
            rows = _sample_balanced_rows(rng, usable & in_bag, is_positive, split_row_count)
            tree = (
                DecisionTreeRegressor(
                    max_depth=max(DEPTHS), min_samples_leaf=10, max_features=0.5, random_state=seed
                )
                .fit(features[rows], labels[rows][:, split_columns])
                .tree_
            )
            leaves = tree.apply(features)
            probabilities = _compute_probabilities_by_depth(
                tree, sum_by_group(leaves, tree.node_count, label_counts, in_bag)
            )
            out = ~in_bag[validation_rows]
            out_of_bag[:, out] += probabilities[:, :, split_columns][
                :, leaves[validation_rows[out]]
            ]
            votes += out
            fitted_trees.append(tree)
            by_depth.append(probabilities)

        truth = labels[validation_rows[votes > 0]][:, split_columns] > 0
        scores = out_of_bag[:, votes > 0] / votes[votes > 0, None]
        areas = [
            np.nansum([compute_auc(*pair) for pair in zip(truth.T, depth_scores.T, strict=True)])
            for depth_scores in scores
        ]
        best = int(np.argmax(areas))
        importance = np.mean([tree.compute_feature_importances() for tree in fitted_trees], axis=0)
        leaf_probabilities = [probabilities[best] for probabilities in by_depth]
        forest = cls(
            fitted_trees, leaf_probabilities, DEPTHS[best], importance, np.zeros((7, 1), np.float32)
        )
        latest = slice(-MAX_WEEKDAY_ROWS, None)
        return replace(
            forest,
            weekday_effects=forest._estimate_weekday_effects(features[latest], outcomes[latest]),
        )

    def predict_probabilities(self, features: Floats) -> Floats:
        pairs = zip(self.trees, self.leaf_probabilities, strict=True)
        mean = np.asarray(
            sum(probabilities[tree.apply(features)] for tree, probabilities in pairs)
        ) / len(self.trees)
        return mean + self.weekday_effects[features[:, WEEKDAY_COLUMN].astype(int)] * mean * (
            1 - mean
        )

    def _estimate_weekday_effects(self, features: Floats, outcomes: Floats) -> Floats:
        probabilities, weekday = (
            self.predict_probabilities(features),
            features[:, WEEKDAY_COLUMN].astype(int),
        )
        residual_sums = sum_by_group(weekday, 7, np.nan_to_num(outcomes - probabilities))
        information = sum_by_group(
            weekday, 7, np.isfinite(outcomes) * probabilities * (1 - probabilities)
        )
        return (residual_sums / (information + PARENT_WEIGHT)).clip(-1, 1).astype(np.float32)


def sum_by_group(
    groups: Indices, count: int, values: Floats, weights: np.ndarray | None = None
) -> Floats:
    """The rows of `values` added up by group."""
    weights = np.ones(len(groups), np.float32) if weights is None else weights.astype(np.float32)
    return csc_array((weights, groups, np.arange(len(groups) + 1)), (count, len(groups))) @ values


def _sample_balanced_rows(
    rng: np.random.Generator, eligible: Flags, is_positive: Flags, max_rows: int
) -> Indices:
    """Return a class-balanced sample for fitting splits, never for estimating probabilities."""
    kinds = (np.flatnonzero(eligible & is_positive), np.flatnonzero(eligible & ~is_positive))
    rare, common = sorted(kinds, key=len)
    rare = rng.choice(rare, min(len(rare), max_rows // 2), replace=False)
    return np.append(
        rare, rng.choice(common, min(len(common), max_rows - len(rare)), replace=False)
    )


def _compute_probabilities_by_depth(tree: Any, label_counts: Floats) -> Floats:
    """(DEPTHS, nodes, days ahead): node probabilities with the tree pruned at each depth."""
    depths = tree.compute_node_depths() - 1
    inner = [
        np.flatnonzero((depths == depth) & (tree.children_left >= 0))
        for depth in range(max(DEPTHS))
    ]
    for nodes in reversed(inner):
        label_counts[nodes] = (
            label_counts[tree.children_left[nodes]] + label_counts[tree.children_right[nodes]]
        )
    labels, known = np.hsplit(label_counts, 2)
    probabilities = np.tile(
        labels[0] / np.maximum(known[0], 1), (len(DEPTHS), len(label_counts), 1)
    )
    for depth, nodes in enumerate(inner):
        uncut = np.array(DEPTHS)[:, None, None] > depth
        for children in (tree.children_left[nodes], tree.children_right[nodes]):
            parents = probabilities[:, nodes]
            smoothed = (labels[children] + PARENT_WEIGHT * parents) / (
                known[children] + PARENT_WEIGHT
            )
            probabilities[:, children] = np.where(uncut, smoothed, parents)
    return probabilities


@dataclass(frozen=True, eq=False)
class PerHorizonClassifier:
    """A scikit-learn classifier for each day ahead."""

    classifiers: list[Any]

    @classmethod
    def fit(
        cls, fit_classifier: Callable[[Floats, Floats], Any], features: Floats, outcomes: Floats
    ) -> PerHorizonClassifier:
        from sklearn.dummy import DummyRegressor

        classifiers = []
        for column in outcomes.T:
            known = np.isfinite(column)
            if 0 < np.nansum(column) < known.sum():
                classifiers.append(fit_classifier(features[known], column[known]))
            else:
                classifiers.append(DummyRegressor().fit([[0]], [np.nansum(column) > 0]))
        return cls(classifiers)

    def predict_probabilities(self, features: Floats) -> Floats:
        if not len(features):
            return np.zeros((0, len(self.classifiers)))
        return np.column_stack(
            [
                classifier.predict_proba(features)[:, 1]
                if hasattr(classifier, "classes_")
                else classifier.predict(features)
                for classifier in self.classifiers
            ]
        )


def fit_paper_forest(features: Floats, labels: Floats, trees: int = PAPER_TREES) -> Any:
    """Lorenzen et al.'s settings: every feature at every split, Gini, a forest for each depth."""
    from sklearn.ensemble import RandomForestClassifier

    forests = (
        RandomForestClassifier(
            trees, max_depth=depth, max_features=None, oob_score=True, random_state=0
        ).fit(features, labels)
        for depth in DEPTHS
    )
    return max(
        forests, key=lambda forest: compute_auc(labels > 0, forest.oob_decision_function_[:, 1])
    )
