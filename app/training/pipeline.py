"""Trains every weights file, then the combination, and writes the manifest."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from datetime import timedelta
from pathlib import Path
from zlib import crc32

import numpy as np
from safetensors.numpy import save_file

from app.forecasting.engine import ModelSet
from app.forecasting.model import Model
from app.forecasting.weights import (
    COMBINATION_FILE,
    DAILY_FILE,
    HOSPITAL_FILE,
    MANIFEST_FILE,
    WEEKLY_FILE,
)
from app.timeseries.series import DAILY, WEEKLY, Floats
from app.training import combination
from app.training.augmentation import add_reporting_noise, resample_weekly, sample_augmented_site
from app.training.config import BACKTEST_SITES_PER_WEIGHT, TRAINING_CONFIGS, TrainingConfig
from app.training.datasets import (
    COMBINATION_DATASETS,
    DATASETS,
    HOSPITAL_DATASETS,
    Dataset,
    TrainingSite,
    add_peer_totals,
    read_training_sites,
    simulate_training_sites,
)
from app.training.hospital_examples import build_hospital_examples, simulate_hospital_sites
from app.training.sampling import Examples, sample_examples
from app.training.seasonal_simulation import simulate_seasonal_sites
from app.training.trainer import fit_hospital_network, fit_network

# Every sixth all-cause site is withheld from the hospital network, to fit the combination on.
HOLDOUT_STRIDE = 6
# Seeds of simulated units that no network is trained on.
_BACKTEST_SEED = 1_000_000

type LoadedDatasets = Sequence[tuple[Dataset, list[TrainingSite]]]


class TrainingRun:
    """Writes weights that never saw the fold `without` to `output_directory`."""

    def __init__(self, data_directory: Path, output_directory: Path, without: str | None) -> None:
        def load_datasets(datasets: Iterable[Dataset]) -> LoadedDatasets:
            return [
                (dataset, read_training_sites(data_directory, dataset))
                for dataset in datasets
                if dataset.fold != without
            ]

        self._output_directory, self._without = output_directory, without
        self._general = load_datasets(DATASETS)
        self._unseen = load_datasets(COMBINATION_DATASETS)
        self._hospital = [
            (dataset, add_peer_totals(sites, np.random.default_rng(0)))
            for dataset, sites in load_datasets(HOSPITAL_DATASETS)
        ]
        output_directory.mkdir(parents=True, exist_ok=True)

    def train_all(
        self,
        configs: Mapping[str, TrainingConfig] = TRAINING_CONFIGS,
        sites_per_weight: float = BACKTEST_SITES_PER_WEIGHT,
        on_file_written: Callable[[], None] = lambda: None,
    ) -> None:
        for file_name, config in configs.items():
            self.train_networks(file_name, config)
            on_file_written()
        members = ModelSet.from_names(weights_directory=self._output_directory).members
        self.train_combination(self.backtest_members(members, sites_per_weight))
        self.write_manifest(configs)
        on_file_written()

    def train_networks(self, file_name: str, config: TrainingConfig) -> None:
        # Each network gets its own sample of sites, which makes averaging them effective.
        self._save_networks(
            file_name,
            [self._fit_network(file_name, config, seed) for seed in range(config.networks)],
        )

    def backtest_members(
        self, members: Mapping[str, Model], sites_per_weight: float
    ) -> dict[str, combination.GateExamples]:
        """Return the members' backtests by data set."""
        parts: dict[str, list[combination.GateExamples]] = {}
        for name, sites, rng in self._iter_backtest_sites(sites_per_weight):
            if examples := combination.backtest_members(sites, members, rng):
                parts.setdefault(name, []).append(examples)
        return {name: combination.concatenate_examples(part) for name, part in parts.items()}

    def train_combination(self, backtests: Mapping[str, combination.GateExamples]) -> None:
        examples = combination.concatenate_examples(list(backtests.values()))
        self._save_networks(
            COMBINATION_FILE,
            [combination.fit_gate(examples, seed) for seed in range(combination.NETWORK_COUNT)],
        )

    def write_manifest(self, configs: Mapping[str, TrainingConfig]) -> None:
        files = {}
        for file_name in (*configs, COMBINATION_FILE):
            datasets = self._hospital if file_name == HOSPITAL_FILE else self._general
            if file_name == COMBINATION_FILE:
                datasets = [*self._general, *self._hospital, *self._unseen]
            content = (self._output_directory / file_name).read_bytes()
            files[file_name] = {
                "sha256": hashlib.sha256(content).hexdigest(),
                "config": asdict(configs[file_name]) if file_name in configs else None,
                "data_before": {dataset.directory: dataset.cutoff for dataset, _ in datasets},
            }
        manifest = json.dumps({"without": self._without, "files": files}, indent=2)
        (self._output_directory / MANIFEST_FILE).write_text(manifest + "\n", "utf-8")

    def _fit_network(self, file_name: str, config: TrainingConfig, seed: int) -> dict[str, Floats]:
        if file_name != HOSPITAL_FILE:
            examples = _build_examples(self._general, file_name, config, seed)
            return fit_network(examples, config.updates, seed)
        datasets = [
            (dataset, [site for index, site in enumerate(sites, 1) if index % HOLDOUT_STRIDE])
            for dataset, sites in self._hospital
        ]
        hospital_examples = build_hospital_examples(datasets, config, np.random.default_rng(seed))
        return fit_hospital_network(hospital_examples, config.updates, seed)

    def _iter_backtest_sites(
        self, sites_per_weight: float
    ) -> Iterator[tuple[str, Iterable[TrainingSite], np.random.Generator]]:
        """Yield each data set's name, sites and generator. A set's seed is the same in any fold."""
        held_out = [
            (
                dataset._replace(weight=2 * dataset.weight),
                sites[HOLDOUT_STRIDE - 1 :: HOLDOUT_STRIDE],
            )
            for dataset, sites in self._hospital
        ]
        for dataset, sites in (*self._general, *self._unseen, *held_out):
            rng = np.random.default_rng(crc32(repr(dataset[:4]).encode()))
            count = round(sites_per_weight * dataset.weight) if sites else 0
            sample = [sites[index] for index in rng.integers(max(len(sites), 1), size=count)]
            yield dataset.directory, sample, rng
            if sample and sample[0].step == DAILY:
                sample = sample[:: 2 if dataset.epidemic else 8]
                yield dataset.directory, [resample_weekly(site, rng) for site in sample], rng
        rng, count = np.random.default_rng(_BACKTEST_SEED), round(3 * sites_per_weight)
        yield "simulated wards", simulate_hospital_sites(4 * count, rng), rng
        seeds = range(_BACKTEST_SEED, _BACKTEST_SEED + count)
        yield "simulated units", simulate_training_sites(seeds), rng

    def _save_networks(self, file_name: str, networks: Sequence[Mapping[str, Floats]]) -> None:
        stacked = {
            name: np.array([network[name] for network in networks], np.float16)
            for name in networks[0]
        }
        save_file(stacked, self._output_directory / file_name)


def _build_examples(
    datasets: LoadedDatasets, file_name: str, config: TrainingConfig, seed: int
) -> Examples:
    step = DAILY if file_name == DAILY_FILE else WEEKLY
    rng = np.random.default_rng([step, seed])
    weights = np.array([dataset.weight for dataset, _ in datasets])

    def generate_sites() -> Iterator[TrainingSite]:
        for index in rng.choice(len(datasets), config.real_sites, p=weights / weights.sum()):
            dataset, real = datasets[int(index)]
            yield sample_augmented_site(real, dataset.epidemic, rng)
        if config.simulated_winters:
            yield from simulate_seasonal_sites(config.simulated_winters, rng)
        first = seed * config.simulated_units
        for site in simulate_training_sites(range(first, first + config.simulated_units)):
            yield add_reporting_noise(site, rng) if rng.random() < 0.7 else site

    sites = generate_sites()
    if file_name == WEEKLY_FILE:
        # This network must not learn a season, so every wave falls in a random month.
        sites = (
            replace(site, start=site.start - timedelta(weeks=int(rng.integers(52))))
            for site in sites
        )
    if step == WEEKLY:
        sites = (resample_weekly(site, rng) for site in sites)
    return sample_examples(sites, config.examples_per_site, rng)
