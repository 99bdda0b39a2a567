"""Choose which series are forecast, by which models and with which settings."""

from collections.abc import Collection, Mapping

from pydantic import TypeAdapter
from sqlalchemy import Connection

from app.core.errors import InputError
from app.core.series_key import HOSPITAL_COUNTS, SeriesKey
from app.forecasting.models.registry import build_model
from app.services.accounts.principal import Principal
from app.services.forecasting.signal_lab import get_series_record, load_snapshot
from app.settings import Settings
from app.store.forecasts.model_settings import (
    delete_model_settings,
    save_model_settings,
    set_target,
)
from app.store.observations.observations import read_histories


def enable_model(
    connection: Connection,
    settings: Settings,
    principal: Principal,
    key: SeriesKey,
    model_name: str,
    model_settings: Mapping[str, object],
) -> None:
    """Add the model to the series' ensemble. Only non-default `model_settings` are stored."""
    principal.require_role("planner")
    series_record = get_series_record(connection, principal, key)
    if series_record.is_sum:
        raise InputError("This total is added up from its parts, so choose models for those.")
    snapshot = load_snapshot(connection, settings, principal, series_record)
    available_measures = {key.measure, *(series.key.measure for series in snapshot.related)}
    model = build_model(model_name, _normalize_transforms(model_settings, available_measures))
    requested_measures = {
        *(getattr(model, "signals", None) or ()),
        *(getattr(model, "transforms", None) or ()),
    }
    if unknown_measures := sorted(requested_measures - available_measures):
        raise InputError(f"This series has no signal named {unknown_measures[0]!r}.")
    overrides = TypeAdapter(type(model)).dump_python(model, mode="json", exclude_defaults=True)
    save_model_settings(connection, series_record, model_name, overrides)
    principal.record_audit(connection, "model.on", f"{', '.join(key)}: {model_name} {overrides}")


def _normalize_transforms(
    model_settings: Mapping[str, object], measures: Collection[str]
) -> Mapping[str, object]:
    """Match the measure names and choices in `transforms` regardless of case."""
    transforms = model_settings.get("transforms")
    if not isinstance(transforms, Mapping):
        return model_settings
    names = {measure.casefold(): measure for measure in measures}
    normalized = {
        name if name in measures else names.get(name.casefold().replace(" ", "_"), name): str(
            kind
        ).lower()
        for name, kind in transforms.items()
    }
    return {**model_settings, "transforms": normalized}


def disable_model(
    connection: Connection, principal: Principal, key: SeriesKey, model_name: str
) -> None:
    """Disable an optional model, or reset a default model's settings."""
    principal.require_role("planner")
    series_record = get_series_record(connection, principal, key)
    build_model(model_name)  # Rejects an unknown name.
    delete_model_settings(connection, series_record, model_name)
    principal.record_audit(connection, "model.off", f"{', '.join(key)}: {model_name}")


def enable_target(connection: Connection, principal: Principal, key: SeriesKey) -> None:
    principal.require_role("planner")
    series_record = get_series_record(connection, principal, key)
    [history] = read_histories(connection, [series_record])
    series = history.to_latest_series()
    if series is None or (series.values < 0).any():
        raise InputError("Only a series that has values, none of them negative, can be forecast.")
    set_target(connection, series_record, is_target=True)
    principal.record_audit(connection, "target.on", ", ".join(key))


def disable_target(connection: Connection, principal: Principal, key: SeriesKey) -> None:
    principal.require_role("planner")
    series_record = get_series_record(connection, principal, key)
    if key.measure in HOSPITAL_COUNTS:
        raise InputError("The hospital's own counts are always forecast.")
    set_target(connection, series_record, is_target=False)
    principal.record_audit(connection, "target.off", ", ".join(key))
