"""Resolves stay and patient identifiers that later movements have replaced."""

from collections.abc import Iterable

import pandas as pd

from app.patients.records import Records

# In each, the movement's `prior` is replaced by its `stay` or, for MERGE_PATIENT, its `patient`.
RENUMBER, RENUMBER_ACCOUNT, MERGE_PATIENT = "renumber", "renumber_account", "merge_patient"


def resolve_stay_ids(movements: pd.DataFrame) -> pd.Series:
    """Return the current identifier of each movement's stay."""
    links = _select_links(movements, RENUMBER, RENUMBER_ACCOUNT)
    if (is_account := links["action"] == RENUMBER_ACCOUNT).any():
        # An account number may equal the visit number of another patient.
        patients = resolve_patient_ids(movements["patient"], movements)
        owners = patients.groupby(movements["stay"]).agg(set)
        is_foreign = [
            link.prior in owners
            and link.patient != link.stay
            and owners[link.prior].isdisjoint({patients[link.Index], link.prior})
            for link in links.itertuples()
        ]
        links = links[~(is_account & pd.Series(is_foreign, links.index))]
    return _replace_ids(movements["stay"], links["prior"], links["stay"])


def resolve_patient_ids(patients: pd.Series, movements: pd.DataFrame) -> pd.Series:
    links = _select_links(movements, MERGE_PATIENT)
    return _replace_ids(patients, links["prior"], links["patient"])


def resolve_event_patients(records: Records) -> pd.DataFrame:
    """Return the events, each under the current identifier of its patient."""
    events = records.events
    return events.assign(patient=resolve_patient_ids(events["patient"], records.movements))


def find_linked_stays(movements: pd.DataFrame, stay_ids: Iterable[str]) -> set[str]:
    """Return `stay_ids` and every identifier that a renumbering in `movements` links to them."""
    links = _select_links(movements, RENUMBER, RENUMBER_ACCOUNT)
    linked_ids = set(stay_ids)
    while (is_linked := links["stay"].isin(linked_ids) | links["prior"].isin(linked_ids)).any():
        linked_ids.update(links.loc[is_linked, "stay"], links.loc[is_linked, "prior"])
        links = links[~is_linked]
    return linked_ids


def _select_links(movements: pd.DataFrame, *actions: str) -> pd.DataFrame:
    links = movements[movements["action"].isin(actions) & (movements["prior"] != "")]
    return links.sort_values(["sent", "prior"])


def _replace_ids(ids: pd.Series, old_ids: pd.Series, new_ids: pd.Series) -> pd.Series:
    """Follow chains of replacements. A replacement that is later reversed forms no cycle."""
    successors: dict[str, str] = {}

    def find_current_id(identifier: str) -> str:
        while identifier in successors:
            identifier = successors[identifier]
        return identifier

    for old_id, new_id in zip(old_ids, new_ids, strict=True):
        old_root, new_root = find_current_id(old_id), find_current_id(new_id)
        if old_root != new_root:
            successors[old_root] = new_root
    if not successors:
        return ids
    return ids.map({old_id: find_current_id(old_id) for old_id in successors}).fillna(ids)
