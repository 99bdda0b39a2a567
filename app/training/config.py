"""Training configuration: the mix of sites and the number of updates for each weights file."""

from dataclasses import dataclass

from app.forecasting.weights import DAILY_FILE, HOSPITAL_FILE, WEEKLY_FILE, WINTER_FILE


@dataclass(frozen=True)
class TrainingConfig:
    real_sites: int
    simulated_units: int
    simulated_winters: int
    examples_per_site: int
    networks: int
    updates: int


TRAINING_CONFIGS = {
    DAILY_FILE: TrainingConfig(1000, 1400, 100, examples_per_site=90, networks=5, updates=1600),
    WEEKLY_FILE: TrainingConfig(1600, 900, 0, examples_per_site=60, networks=2, updates=1100),
    WINTER_FILE: TrainingConfig(1100, 450, 1200, examples_per_site=60, networks=2, updates=1100),
    HOSPITAL_FILE: TrainingConfig(3600, 3300, 0, examples_per_site=50, networks=3, updates=4500),
}
# The number of sites that the combination is backtested on, per unit of `Dataset.weight`.
BACKTEST_SITES_PER_WEIGHT = 12
