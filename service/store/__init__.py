"""All state, in Redis. docs/reference/formats.md describes the keys."""

from redis import Redis


class Store:
    def __init__(self, redis: Redis) -> None:
        # Imported late: a server starts Redis and its matcher before it loads numpy and pydantic.
        from battleship.service.store.entities import EntityStore
        from battleship.service.store.jobs import FastJobQueue, TransformerJobQueue
        from battleship.service.store.label_log import LabelLog
        from battleship.service.store.leases import LeaseStore
        from battleship.service.store.models import ModelStore
        from battleship.service.store.purge import AofPurger
        from battleship.service.store.record_updates import RecordUpdateStore
        from battleship.service.store.records import RecordStore
        from battleship.service.store.revisions import RevisionStore
        from battleship.service.store.sessions import SessionStore

        self.redis = redis
        self.sessions = SessionStore(redis)
        self.records = RecordStore(redis)
        self.record_updates = RecordUpdateStore(redis)
        self.revisions = RevisionStore(redis)
        self.labels = LabelLog(redis)
        self.models = ModelStore(redis)
        self.entities = EntityStore(redis)
        self.leases = LeaseStore(redis)
        self.purge = AofPurger(redis)
        self.jobs = FastJobQueue(redis)
        self.transformer_jobs = TransformerJobQueue(redis)
