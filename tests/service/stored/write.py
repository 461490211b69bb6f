"""`make fixtures`: writes the fixtures of new format versions. It never replaces a file."""

import base64
import json
import tempfile
from pathlib import Path

from battleship.clients import Client
from battleship.clients.local import local_server
from battleship.model.serialization import model_file
from battleship.service.api.archive.format import FORMAT
from battleship.service.server.embedded_redis import run_embedded_redis
from battleship.service.store.connection import connect
from battleship.service.store.keys import FORMAT_VERSION

FIXTURE_DIRECTORY = Path(__file__).parent
KINDS = ["kettle", "toaster", "blender", "grinder"]


def create_fixture_session(client):
    """Row n of one table matches row n of the other. test_stored_data.py asserts this data."""
    names = [(f"{n:03}", KINDS[n % 4], f"k{1000 + 37 * n}") for n in range(12)]
    left = [{"id": n, "title": f"Émber {kind} {code}", "cost": "1e5"} for n, kind, code in names]
    right = [{"id": n, "title": f"{kind} {code} by ember"} for n, kind, code in names]
    session = client.start_session(
        left,
        right,
        name="fixture",
        seed=7,
        hidden=["cost"],
        pairs=[(left_row["id"], right_row["id"]) for left_row in left for right_row in right],
        validation=[("011", "011", True), ("011", "010", False)],
        settings={"decision": {"threshold": 0.6}},
    )
    session.submit_labels([("000", "000", False), ("001", "002", False)], labeler="first")
    session.submit_labels([("000", "000", True), ("003", "004", None)], labeler="first")
    session.submit_labels([("000", "000", True), ("005", "006", True)], labeler="second")
    session.withdraw_labels([("005", "006")], labeler="second")
    session.next_batch(3, audit=True)
    session.pin_model()
    session.submit_labels([("007", "007", True)], labeler="gpt", labeler_type="machine")
    session.seed_entity_ids({("left", "000"): "C-1"})
    session.commit_entity_ids()
    return session


def iter_restore_commands(redis):
    """Yield commands that recreate all keys. DUMP payloads are not portable between servers."""
    for key in sorted(redis.keys()):
        kind = redis.type(key).decode()
        # Streams only deliver jobs, and no matcher of this run will be alive.
        if kind == "stream" or key.endswith(b"workers"):
            continue
        command, groups = {
            "string": lambda key: ("SET", [[redis.get(key)]]),
            "hash": lambda key: ("HSET", sorted(redis.hgetall(key).items())),
            "list": lambda key: ("RPUSH", [redis.lrange(key, 0, -1)]),
            "set": lambda key: ("SADD", [sorted(redis.smembers(key))]),
            "zset": lambda key: (
                "ZADD",
                [
                    (b"%d" % score, name)
                    for name, score in redis.zrange(key, 0, -1, withscores=True)
                ],
            ),
        }[kind](key)
        values = [base64.b64encode(value).decode() for group in groups for value in group]
        yield [command, key.decode(), *values]


def write_missing_fixtures(output_directory):
    """Write the fixtures that `output_directory` lacks, and return their paths."""
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        archive_path = directory / f"archive-{FORMAT.version}.jsonl.gz"
        model_path = directory / f"model-{model_file.FORMAT.version}.jsonl.gz"
        redis_path = directory / f"redis-{FORMAT_VERSION}.jsonl"
        with local_server(directory) as address, Client(address) as client:
            session = create_fixture_session(client)
            session.export_archive(archive_path)
            session.export_model(model_path)
        with run_embedded_redis(directory, directory / "socket") as url:
            commands = iter_restore_commands(connect(url))
            redis_path.write_text("".join(f"{json.dumps(command)}\n" for command in commands))
        return [
            path.copy_into(output_directory)
            for path in (archive_path, model_path, redis_path)
            if not (output_directory / path.name).exists()
        ]


if __name__ == "__main__":
    print(*write_missing_fixtures(FIXTURE_DIRECTORY) or ["All fixtures exist."], sep="\n")
