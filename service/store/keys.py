"""The names of all Redis keys. The strings are the stored format; the field names are not."""

from typing import NamedTuple

FORMAT_VERSION = 2
FORMAT_KEY = "battleship:format"  # string: the version of all other keys. Its name never changes
_PREFIX = "battleship:1"  # version 2 only adds keys and fields to version 1


class SharedKeys(NamedTuple):
    # Sorted set: session id -> creation order.
    sessions: str = f"{_PREFIX}:sessions"
    # Hash: request id -> id of the session that the request created.
    sessions_by_request: str = f"{_PREFIX}:started"
    # Stream of jobs for any worker. Each worker also has a stream `jobs:<worker name>`.
    jobs: str = f"{_PREFIX}:jobs"
    # Sorted set: session id -> time at which its job is requeued.
    job_deadlines: str = f"{_PREFIX}:due"
    # Sorted set: worker name -> time at which its heartbeat expires.
    workers: str = f"{_PREFIX}:workers"
    # The same three keys for the transformer queue.
    transformer_jobs: str = f"{_PREFIX}:transformer_jobs"
    transformer_job_deadlines: str = f"{_PREFIX}:transformer_due"
    transformer_workers: str = f"{_PREFIX}:transformer_workers"
    # Sorted set: checkpoint name -> time from which its files can be removed.
    discarded_checkpoints: str = f"{_PREFIX}:discarded"
    # Hash: the number of requested (`owed`) and of completed (`done`) purges.
    purge_counters: str = f"{_PREFIX}:purges"


class SessionKeys(NamedTuple):
    state: str  # hash: the definition, the current model and the jobs' progress
    data: str  # hash: compressed ids, records and candidates, and the edits since
    models: str  # hash: the retained model versions, and the files of the pinned ones
    label_log: str  # list: every vote, append-only
    vote_reasons: str  # hash: "<pair>:<unique id>" -> the reason for a vote, until it is erased
    requests: str  # hash: request id -> digest of the labels or the change that it stored
    leases: str  # hash: lease id -> its batch
    lease_deadlines: str  # sorted set: lease id -> expiry time
    leased_pairs: str  # hash: pair -> id of the lease that holds it
    unanswered_pairs: str  # hash: pair -> data version of its lease, which ended without an answer
    audited_pairs: str  # set: the pairs that were leased as a random sample
    material_versions: str  # hash: record key -> data version of its last material update
    baselines: str  # hash: record key -> a labeled record's values before its minor updates
    change_priority: str  # expiring string: the request id of the change that others wait for
    entities: str  # hash: the last commit of entity ids, and the changes of each commit


SHARED_KEYS = SharedKeys()


def get_session_keys(session_id: str) -> SessionKeys:
    prefix = f"{_PREFIX}:{{{session_id}}}"
    return SessionKeys(
        state=f"{prefix}:state",
        data=f"{prefix}:data",
        models=f"{prefix}:models",
        label_log=f"{prefix}:log",
        vote_reasons=f"{prefix}:vote_reasons",
        requests=f"{prefix}:requests",
        leases=f"{prefix}:leases",
        lease_deadlines=f"{prefix}:lease_ends",
        leased_pairs=f"{prefix}:held",
        unanswered_pairs=f"{prefix}:unanswered",
        audited_pairs=f"{prefix}:audited",
        material_versions=f"{prefix}:material_versions",
        baselines=f"{prefix}:baselines",
        change_priority=f"{prefix}:change_priority",
        entities=f"{prefix}:entities",
    )


def encode_pair(pair: tuple[int, int]) -> str:
    return f"{pair[0]}:{pair[1]}"


def decode_pair(encoded: str) -> tuple[int, int]:
    first, second = encoded.split(":")
    return int(first), int(second)
