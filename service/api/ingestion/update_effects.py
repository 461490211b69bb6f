"""Finds the records that a change updates materially, and the votes that this outdates."""

from itertools import chain

import numpy as np

from battleship.linkage.labels.material_changes import is_material_change
from battleship.service.api.ingestion.change_plan import ChangePlan
from battleship.service.common import limits
from battleship.service.session.stored_session import StoredSession
from battleship.service.store.record_updates import UpdateEffects


def compute_update_effects(session: StoredSession, plan: ChangePlan) -> UpdateEffects:
    """Compare each update with the previous values, and with a labeled record's baseline.

    Without the baseline, a series of small updates could replace the record unnoticed.
    """
    removed_keys = session.record_keys.to_keys(np.array(plan.removed_positions, np.int64)).tolist()
    if not plan.updates:
        return UpdateEffects(removed_keys)
    keys = session.record_keys.to_keys(np.fromiter(plan.updates, np.int64)).tolist()
    key_of = dict(zip(plan.updates, keys, strict=True))
    changed = {position for position, update in plan.updates.items() if is_material_change(*update)}

    label_state = session.read_label_state()
    voted_pairs = label_state.active_votes.keys() | label_state.machine_votes.keys()
    labeled = (plan.updates.keys() - changed) & set(chain.from_iterable(voted_pairs))
    baselines = session.store.record_updates.read_baselines(
        session.id, [key_of[position] for position in labeled]
    )
    new_baselines = {}
    for position in labeled:
        old_values, new_values = plan.updates[position]
        if (baseline := baselines.get(key_of[position])) is None:
            new_baselines[key_of[position]] = old_values
        # A baseline lacks the columns that were appended since.
        elif is_material_change(baseline, new_values[: len(baseline)]):
            changed.add(position)

    pairs = [
        pair
        for pair in sorted(voted_pairs)
        if not changed.isdisjoint(pair) and label_state.has_current_vote(pair)
    ]
    limits.VOTES.check(label_state.vote_count + len(pairs))
    changed_keys = [key_of[position] for position in changed]
    return UpdateEffects(
        [*keys, *removed_keys], changed_keys, session.record_keys.to_key_pairs(pairs), new_baselines
    )
