"""Size and concurrency limits of the service. docs/reference/limits.md lists the same values."""

from dataclasses import dataclass
from threading import Lock
from weakref import WeakSet

from grpc import ServicerContext

from battleship.service.common.errors import InvalidArgumentError, ResourceExhaustedError


@dataclass(frozen=True)
class Limit:
    """An inclusive upper bound, with the unit that error messages and the docs show."""

    maximum: int
    unit: str

    @property
    def error_message(self) -> str:
        return f"The request exceeds the limit of {self.maximum:,} {self.unit}."

    def check(self, amount: float) -> None:
        """Raise InvalidArgumentError if `amount` exceeds the limit."""
        if amount > self.maximum:
            raise InvalidArgumentError(self.error_message)

    def create_counter(self) -> LimitCounter:
        return LimitCounter(self)


@dataclass
class LimitCounter:
    """A running total that raises InvalidArgumentError as soon as it exceeds its limit."""

    limit: Limit
    amount: int = 0

    def add(self, amount: int) -> None:
        self.amount += amount
        self.limit.check(self.amount)


TABLES = Limit(32, "tables in a session")
COLUMNS = Limit(500, "columns in a table")
RECORDS = Limit(10_000_000, "records in a session")
VALUES = Limit(250_000_000, "values (records times columns) in a session")
RECORD_LENGTH = Limit(200_000, "characters in a record")
UPLOAD_BYTES = Limit(2 * 1024**3, "bytes in a session's upload")
# They are written in one transaction, and by default Redis drops a client that sends over 1 GiB.
STORED_BYTES = Limit(768 * 1024**2, "bytes in a session's compressed records")
# A session's status includes the column names and the settings, and must fit in one message.
HEADER_LENGTH = Limit(250_000, "characters in the names of a session's columns")
SETTINGS_BYTES = Limit(1024**2, "bytes of settings")
ALIGNED_FIELDS = Limit(1_000, "fields in alignment.fields")
CANDIDATES = Limit(20_000_000, "candidate pairs in a session")
VALIDATION_LABELS = Limit(100_000, "validation labels in a session")
VOTES = Limit(2_000_000, "votes in a session")
AUDITED_PAIRS = Limit(2_000_000, "audited pairs in an archive")
ARCHIVE_BYTES = Limit(8 * 1024**3, "bytes in an unpacked archive")
ARCHIVE_LINE_BYTES = Limit(8 * 1024**2, "bytes in a line of an archive")
CHANGE_BYTES = Limit(256 * 1024**2, "bytes in a change of records")
# More edits trigger a rebuild of the base tables, so only an archive can exceed this limit.
EDITS = Limit(2_000, "added and replaced records in an archive")
REMOVED_NUMBERS = Limit(20_000_000, "numbers of removed records in an archive")
ENTITY_CHANGES = Limit(50_000_000, "entity changes in an archive")
SEED_BYTES = Limit(512 * 1024**2, "bytes in the seeds of entity ids")
NAME_LENGTH = Limit(1_000, "characters in a name or an id")
REASON_LENGTH = Limit(1_000, "characters in the reason for a vote")
BATCH_SIZE = Limit(1_000, "pairs in a batch")
SUBMITTED_LABELS = Limit(100_000, "labels in a request")
PREDICTED_PAIRS = Limit(100_000, "pairs in a request for predictions")
PREDICTED_LENGTH = Limit(100_000_000, "characters in the inline pairs of a request")
EXPLAINED_PAIRS = Limit(250, "pairs in a request for explanations")
LOOKED_UP_RECORDS = Limit(100, "records in a look-up")
HITS = Limit(100, "matches for each record of a look-up")
GOLD_BYTES = Limit(128 * 1024**2, "bytes in a gold standard")
EVALUATED_PAIRS = Limit(20_000_000, "true pairs, or matches, in an evaluation")
MISTAKES = Limit(1_000, "mistakes of each kind in an evaluation")
SAMPLE_SIZE = Limit(10_000, "pairs in a sample")
LEASE_SECONDS = Limit(90 * 24 * 3600, "seconds (90 days) for a lease")
EXPORTED_MATCHES = Limit(50_000_000, "pairs in an export of matches (clusters have no limit)")
MODEL_BYTES = Limit(200 * 1024**2, "bytes in a model's file")
PINNED_VERSIONS = Limit(10, "pinned model versions in a session")

# The number of most recent unpinned model versions that a session retains.
RETAINED_VERSIONS = 20

# Concurrency limits, per process.
CALLS = Limit(512, "calls at a time")
SESSION_READS = Limit(128, "reads of one session at a time")
UPLOADS = Limit(32, "uploads, changes, imports and gold standards at a time")

# By default, gRPC clients reject messages over 4 MiB.
RESPONSE_BYTES = 3 * 1024**2


class ConcurrencyLimiter:
    """Bounds the number of concurrent RPCs of one kind, since each RPC occupies a thread."""

    def __init__(self, limit: Limit) -> None:
        self._limit = limit
        self._contexts = WeakSet[ServicerContext]()
        self._lock = Lock()

    def acquire_slot(self, context: ServicerContext) -> None:
        """Hold one concurrency slot until the RPC of `context` terminates."""
        with self._lock:
            if context not in self._contexts and len(self._contexts) >= self._limit.maximum:
                self._contexts = WeakSet(holder for holder in self._contexts if holder.is_active())
                if len(self._contexts) >= self._limit.maximum:
                    raise ResourceExhaustedError(f"{self._limit.error_message} Try again later.")
            self._contexts.add(context)
