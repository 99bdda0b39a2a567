"""A chance-constrained integer program: cover the need on all but a fraction of sample paths.

Every problem is first solved by pricing the expected shortfall in a linear program, rounding, and
bisecting on the price. A small one is then solved exactly as a mixed-integer program.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

from app.timeseries.series import Floats

type Amounts = Floats
"""An integer value for each variable."""

# Gains are rounded to whole patients, so this much less than a need covers it.
ROUNDING_SLACK = 0.499
MAX_EXACT_LINKS, MAX_EXACT_VARIABLES, MAX_EXACT_NODES = 1500, 24, 100
# The search ends when the bracketing prices are within this ratio.
PRICE_RATIO = 1.3
# When the limit is unattainable, these margins over the best result are not worth paying for.
PROBABILITY_TOLERANCE, SHORTFALL_TOLERANCE = 0.005, 0.02
# A plan of more actions than this drops its smallest ones, if that adds little to its cost.
SIMPLE_PLAN_SIZE, RETAINED_FRACTIONS, SIMPLICITY_PREMIUM = 6, (0.5, 0.7, 0.85), 0.04
# The need's distribution is approximated by one point between each pair of these quantiles.
_QUANTILE_EDGES = np.array([0, 0.2, 0.45, 0.65, 0.8, 0.9, 0.95, 0.98, 0.993, 0.999, 1])
_TIME_LIMIT_STATUS = 1


@dataclass(frozen=True, eq=False)
class Program:
    """A row is one pool on one day. It is full on a path if its gain is below its need."""

    needs: NDArray[np.int32]
    """Rows by paths: the beds to add for the row not to be full. Negative where it has room."""
    gains: sparse.csr_array
    """Rows by variables: the beds gained from one unit of the variable."""
    costs: Floats
    """Positive."""
    upper_bounds: Floats
    usage: sparse.csr_array
    """Non-negative, with `usage @ amounts <= limits`."""
    limits: Floats

    def compute_shortfall(self, amounts: Amounts) -> NDArray[np.int32]:
        return np.maximum(self.needs - np.rint(self.gains @ amounts).astype(np.int32)[:, None], 0)

    def compute_probability(self, amounts: Amounts) -> float:
        return float(self.compute_shortfall(amounts).any(axis=0).mean())

    def is_within_limit(self, amounts: Amounts, max_probability: float) -> bool:
        return self.compute_probability(amounts) <= max_probability + 1e-9

    def select_variables(self, indices: NDArray[np.intp]) -> Program:
        return replace(
            self,
            gains=self.gains[:, indices],
            costs=self.costs[indices],
            upper_bounds=self.upper_bounds[indices],
            usage=self.usage[:, indices],
        )


class Solution(NamedTuple):
    amounts: Amounts
    is_feasible: bool
    """Whether the probability is within the limit on the program's paths."""
    is_optimal: bool = False
    """Whether it is proven that no cheaper solution is."""
    price: float = 0
    """The price of one expected bed-day of shortfall at which it was found."""


class Solver:
    """Solves one program for any number of limits, reusing the solutions at each price."""

    def __init__(self, program: Program, timeout_seconds: float) -> None:
        self.program = program
        self.timed_out = False
        self._deadline = time.monotonic() + timeout_seconds
        self._solutions: dict[float, Amounts] = {}
        self._zero = np.zeros(len(program.costs))

    def find_solution(self, max_probability: float, try_exact: bool = True) -> Solution:
        """Return the cheapest solution within `max_probability`, or else the least shortfall."""
        program = self.program
        is_feasible = program.is_within_limit(self._zero, max_probability)
        if is_feasible or not len(program.costs):
            return Solution(self._zero, is_feasible, is_optimal=True)
        # At this price, a shortfall on a single path outweighs any cost.
        max_price = 4 * program.needs.shape[1] * float(program.costs.max())
        safest = self.solve_at_price(max_price)
        is_feasible = program.is_within_limit(safest, max_probability)
        goal = self._build_goal(safest, max_probability)
        price = self._find_lowest_price(goal, max_price)
        solution = Solution(
            self._trim_amounts(self._solutions[price], goal), is_feasible, price=price
        )
        return self._solve_exactly(max_probability, solution) if try_exact else solution

    def simplify_solution(self, solution: Solution, max_probability: float) -> Solution:
        """Drop the smallest actions, if the rest can do as well for little more cost."""
        program, amounts = self.program, solution.amounts
        used = np.flatnonzero(amounts)
        bed_days = (amounts * program.gains.maximum(0).sum(axis=0))[used]
        goal = self._build_goal(amounts, max_probability)
        for fraction in RETAINED_FRACTIONS if len(used) > SIMPLE_PLAN_SIZE else ():
            if self._check_timeout():
                break
            retained = used[np.argsort(-bed_days, kind="stable")[: round(fraction * len(used))]]
            solver = Solver(program.select_variables(retained), self._get_remaining_seconds())
            simplified = self._zero.copy()
            simplified[retained] = solver.find_solution(max_probability, try_exact=False).amounts
            max_cost = (1 + SIMPLICITY_PREMIUM) * (program.costs @ amounts)
            if goal(simplified) and program.costs @ simplified <= max_cost:
                return solution._replace(amounts=simplified, is_optimal=False)
        return solution

    def solve_at_price(self, price: float) -> Amounts:
        """Minimize the cost plus `price` times the expected shortfall."""
        if price not in self._solutions:
            program, (points, weights) = self.program, self._need_distribution
            # One shortfall variable for each gap between points, from the highest point down.
            widths = np.c_[np.full(len(points), np.inf), np.diff(points)]
            rows, columns = np.nonzero(widths)
            slopes = weights[::-1].cumsum()[::-1]
            shortfalls = sparse.csr_array((np.ones(len(rows)), (rows, np.arange(len(rows)))))
            result = milp(
                np.r_[program.costs, price * slopes[columns]] / program.costs.max(),
                bounds=Bounds(0, np.r_[program.upper_bounds, widths[rows, columns]]),
                constraints=[
                    LinearConstraint(sparse.hstack([program.gains, shortfalls]), lb=points[:, -1]),
                    self._build_usage_constraint(len(rows)),
                ],
                options={"time_limit": self._get_remaining_seconds(), "presolve": False},
            )
            self.timed_out |= result.status == _TIME_LIMIT_STATUS
            relaxed = result.x[: len(self._zero)] if result.success else self._zero
            self._solutions[price] = self._round_up(np.floor(relaxed + 1e-6).clip(0), price)
        return self._solutions[price]

    @cached_property
    def _need_distribution(self) -> tuple[Floats, Floats]:
        """Ascending points for each row, and the probability of each column of points."""
        path_count = self.program.needs.shape[1]
        edges = np.unique(np.floor(_QUANTILE_EDGES * path_count + 1e-9).astype(int))
        sums = np.add.reduceat(np.sort(self.program.needs, axis=1), edges[:-1], axis=1)
        return np.rint(sums / np.diff(edges)), np.diff(edges) / path_count

    @cached_property
    def _gain_entries(self) -> sparse.coo_array:
        return self.program.gains.tocoo()

    @cached_property
    def _gain_columns(self) -> sparse.csc_array:
        return sparse.vstack([self.program.gains, self.program.usage]).tocsc()

    def _get_remaining_seconds(self) -> float:
        return max(self._deadline - time.monotonic(), 0)

    def _check_timeout(self) -> bool:
        self.timed_out |= not self._get_remaining_seconds()
        return self.timed_out

    def _build_usage_constraint(self, extra_column_count: int) -> LinearConstraint:
        padding = sparse.csr_array((len(self.program.limits), extra_column_count))
        return LinearConstraint(
            sparse.hstack([self.program.usage, padding]), ub=self.program.limits
        )

    def _build_goal(self, safest: Amounts, max_probability: float) -> Callable[[Amounts], bool]:
        """Return the test of the limit. If `safest` misses it, the rows that are over the limit
        must match `safest`, and the others are held to the limit.
        """
        if self.program.is_within_limit(safest, max_probability):
            return lambda amounts: self.program.is_within_limit(amounts, max_probability)
        is_unattainable = (self.program.compute_shortfall(safest) > 0).mean(
            axis=1
        ) > max_probability

        def measure_risk(amounts: Amounts) -> Floats:
            shortfall = self.program.compute_shortfall(amounts)
            return np.array(
                [
                    shortfall.any(axis=0).mean(),
                    shortfall[~is_unattainable].any(axis=0).mean(),
                    shortfall[is_unattainable].sum(axis=0).mean(),
                ]
            )

        overall, attainable, shortfall = measure_risk(safest)
        bounds = [
            overall + PROBABILITY_TOLERANCE,
            max(attainable + PROBABILITY_TOLERANCE, max_probability),
            shortfall * (1 + SHORTFALL_TOLERANCE),
        ]
        return lambda amounts: bool((measure_risk(amounts) <= bounds).all())

    def _find_lowest_price(self, goal: Callable[[Amounts], bool], high: float) -> float:
        low = float(self.program.costs.min()) / max(self.program.needs.shape[0], 1) ** 0.5 / 4
        while high > low * PRICE_RATIO and not self._check_timeout():
            middle = (low * high) ** 0.5
            low, high = (low, middle) if goal(self.solve_at_price(middle)) else (middle, high)
        return high

    def _compute_shortfall_changes(self, amounts: Amounts, step: int) -> Floats:
        """Return the change in expected shortfall from adding `step` to each variable alone."""
        entries, (points, weights) = self._gain_entries, self._need_distribution
        uncovered = points - (self.program.gains @ amounts)[:, None]
        before = (uncovered.clip(0) @ weights)[entries.row]
        after = (uncovered[entries.row] - step * entries.data[:, None]).clip(0) @ weights
        return np.bincount(entries.col, after - before, len(amounts))

    def _select_independent(self, candidates: NDArray[np.intp]) -> list[int]:
        """Return the first few of `candidates` that share no row or constraint."""
        columns, selected = self._gain_columns, []
        is_used = np.zeros(columns.shape[0], bool)
        for index in candidates[: 1 + columns.shape[0] // 100].tolist():
            rows = columns.indices[columns.indptr[index] : columns.indptr[index + 1]]
            if not is_used[rows].any():
                is_used[rows] = True
                selected.append(index)
        return selected

    def _round_up(self, amounts: Amounts, price: float) -> Amounts:
        """Add units while they are worth their cost. It also completes an interrupted solve."""
        program = self.program
        while True:
            is_exhausted = program.usage @ amounts + 1 > program.limits + 1e-9
            is_allowed = (amounts < program.upper_bounds) & (program.usage.T @ is_exhausted == 0)
            value = -price * self._compute_shortfall_changes(amounts, 1) / program.costs
            candidates = np.flatnonzero(is_allowed & (value > 1 + 1e-9))
            if not len(candidates):
                return amounts
            amounts[self._select_independent(candidates[np.argsort(-value[candidates])])] += 1

    def _trim_amounts(self, amounts: Amounts, goal: Callable[[Amounts], bool]) -> Amounts:
        """Remove the least valuable units until the next would miss `goal`.

        Trying every unit instead would fit the solution to the accidents of these paths.
        """
        while amounts.any() and not self._check_timeout():
            candidates = np.flatnonzero(amounts)
            value = self._compute_shortfall_changes(amounts, -1) / self.program.costs
            trimmed = amounts.copy()
            trimmed[self._select_independent(candidates[np.argsort(value[candidates])])] -= 1
            if not goal(trimmed):
                break
            amounts = trimmed
        return amounts

    def _solve_exactly(self, max_probability: float, incumbent: Solution) -> Solution:
        """Use the extended formulation of Luedtke, Ahmed and Nemhauser (2010)."""
        program = self.program
        row_count, path_count = program.needs.shape
        variable_count = len(program.costs)
        allowed_count = int(max_probability * path_count + 1e-9)
        if variable_count > MAX_EXACT_VARIABLES or self._check_timeout():
            return incumbent
        # At most `allowed_count` paths may be full, so each row covers at least this need.
        floors = np.sort(program.needs, axis=1)[:, -allowed_count - 1].astype(float)
        floors = np.maximum(floors, np.floor(program.gains.minimum(0) @ program.upper_bounds))
        link_rows, link_paths = np.nonzero(program.needs > floors[:, None])
        if len(link_rows) > MAX_EXACT_LINKS:
            return incumbent
        pairs = np.c_[link_rows, program.needs[link_rows, link_paths]]
        levels, link_levels = np.unique(pairs, axis=0, return_inverse=True)
        level_rows, level_needs = levels.T
        is_first = np.diff(level_rows, prepend=-1) != 0
        steps = level_needs - np.where(is_first, floors[level_rows], np.roll(level_needs, 1))
        # After the amounts: a binary for each level left uncovered, then one for each full path.
        uncovered, is_full = (
            sparse.eye_array(len(levels), format="csr"),
            sparse.eye_array(path_count, format="csr"),
        )
        level_steps = sparse.csr_array(
            (steps, (level_rows, np.arange(len(levels)))), shape=(row_count, len(levels))
        )
        upper_levels = np.flatnonzero(~is_first)
        matrix = sparse.block_array(
            [
                [program.gains, level_steps, None],
                [None, uncovered[upper_levels] - uncovered[upper_levels - 1], None],
                [None, -uncovered[link_levels.ravel()], is_full[link_paths]],
                [None, None, -np.ones((1, path_count))],
            ]
        )
        lower_bounds = np.r_[
            floors + level_steps.sum(axis=1) - ROUNDING_SLACK,
            np.zeros(len(upper_levels) + len(link_rows)),
            -allowed_count,
        ]
        extra_count = len(levels) + path_count
        result = milp(
            np.r_[program.costs / program.costs.min(), np.zeros(extra_count)],
            integrality=np.r_[np.ones(variable_count + len(levels)), np.zeros(path_count)],
            bounds=Bounds(0, np.r_[program.upper_bounds, np.ones(extra_count)]),
            constraints=[
                LinearConstraint(matrix, lb=lower_bounds),
                self._build_usage_constraint(extra_count),
            ],
            options={
                "time_limit": self._get_remaining_seconds(),
                "node_limit": MAX_EXACT_NODES,
                "mip_rel_gap": 0,
            },
        )
        if not result.success:
            self._check_timeout()
        if result.x is None:
            return incumbent
        amounts = np.rint(result.x[:variable_count])
        if incumbent.is_feasible and program.costs @ amounts >= program.costs @ incumbent.amounts:
            amounts = incumbent.amounts
        return Solution(amounts, True, bool(result.success), incumbent.price)
