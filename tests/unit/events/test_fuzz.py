"""Whatever comes in, a decoder gives a sound event or a short refusal."""

import gzip
import json
import random
from collections import Counter

import pytest

from recallq.errors import RecallqError
from recallq.events.decode import Decoder
from recallq.events.event import BadEventError, Event
from recallq.events.messages import FIELDS
from recallq.events.times import LATEST
from recallq.events.writing import encode
from recallq.logfiles.logs import LogFile, LogOptions
from recallq.settings import Settings
from tests.support.schema_registry import schema_registry
from tests.support.schemas import SCHEMAS
from tests.support.undecoded import ANSWER, record

NATIVE = Decoder(Settings())
LAST_MS = LATEST // 1000 - 1  # a timestamp that caps nothing
EXAMPLES = SCHEMAS / "examples"
ODD = [
    *(None, True, False, 0, 1, -1, 3, 0.5, 1e308, 10**400, float("nan"), float("-inf"), 1.7e9),
    *("", " ", "0", "1,000", "%", "\0", "\ud800", "é" * 200, "x" * 5000, "²", "view", "open"),
    *("erase", "undo", "2026-10-25T02:30:00", "9999-12-31T23:59:59-23:59", "0001-01-01", "1e999"),
    *([], [None], [[]], {}, {"id": []}, {"0": {"id": 1}}),
]


def altered(rng, value):
    """`value` with something in it, at any depth, replaced or added."""
    if isinstance(value, dict) and value and rng.random() < 0.9:
        name = rng.choice([*value] if rng.random() < 0.7 else FIELDS)
        return {**value, name: altered(rng, value.get(name))}
    if isinstance(value, list) and value and rng.random() < 0.7:
        return [altered(rng, value[0]), *value[1:]]
    return rng.choice(ODD)


def damaged(rng, data):
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(data) + 1)
        insert = rng.choice([b"", b'"', b"\r", b"\n", b",", b"\0", rng.randbytes(2), b"\xff" * 9])
        data = data[:at] + insert + data[at + rng.choice([0, 1, 1, 5]) :]
    return data


def check(outcome):
    if isinstance(outcome, Event):
        assert 0 <= outcome.score <= 1
        assert outcome.user_id
        ids = outcome.user_id, outcome.set_id, outcome.term_id, outcome.event_id
        assert max(len(text.encode()) for text in ids) <= 256
        assert NATIVE.decode(record(encode(outcome), timestamp=LAST_MS)) == outcome
    elif isinstance(outcome, RecallqError):
        assert len(str(outcome).encode()) < 1000
        assert "\n" not in str(outcome)
    return isinstance(outcome, RecallqError)


def refused(decode, given):
    try:
        return check(decode(given))
    except BadEventError as error:
        return check(error)


@pytest.mark.parametrize(
    ("mapping", "seeds"),
    [
        (None, "event/valid/*"),
        (None, "set/valid/*"),
        ("cloudevents-binary", "event/valid/*"),
        ("cloudevents-structured", "formats/cloudevents*"),
        ("xapi", "formats/xapi*"),
        (str(SCHEMAS / "mappings/platform.toml"), "formats/platform*"),
    ],
    ids=["native", "sets", "binary", "structured", "xapi", "platform"],
)
def test_records(mapping, seeds):
    rng = random.Random(1)
    decoder = Decoder(Settings(mapping=mapping, timezone="Europe/Madrid"))
    decode = decoder.decode_set if seeds.startswith("set") else decoder.decode
    messages = [json.loads(path.read_text()) for path in sorted(EXAMPLES.glob(seeds))]
    outcomes = Counter()
    for _ in range(3000):
        value = json.dumps(altered(rng, rng.choice(messages))).encode()
        odd = rng.choice([None, None, None, b"", b"\xff", b"\0", b"1767348000"])
        value = damaged(rng, value) if rng.random() < 0.3 else value
        outcomes[refused(decode, record(value, key=odd, headers=[("ce_time", odd)]))] += 1
    assert min(outcomes[True], outcomes[False]) > 30


def test_avro():
    rng = random.Random(2)
    with schema_registry() as registry:
        decoder = Decoder(Settings(schema_registry=registry.url))
        write = registry.avro((SCHEMAS / "event.avsc").read_text())
        good = write({**ANSWER, "answered_at": 1_767_348_000_000_000, "score": 0.5})
        values = [good[:5] + damaged(rng, good[5:]) for _ in range(3000)]
        values += [damaged(rng, good[:5]) + good[5:] for _ in range(30)]
        assert {refused(decoder.decode, record(value)) for value in values} == {True, False}


@pytest.mark.parametrize("name", ["answers.csv", "answers.jsonl", "anki.csv", "duolingo.csv"])
def test_files(tmp_path, name):
    rng, path = random.Random(3), tmp_path / "log"
    clean = (EXAMPLES / "files" / name).read_bytes()
    mapping = None if name.startswith("answers") else name.removesuffix(".csv")
    outcomes = set()
    for _ in range(200):
        path.write_bytes(
            damaged(rng, gzip.compress(clean, mtime=0) if rng.random() < 0.1 else clean)
        )
        try:
            with LogFile(path, LogOptions(mapping, user="ana"), for_sending=True) as log:
                outcomes.update(check(entry) for _, entry in log)
        except RecallqError as error:
            check(error)
    assert outcomes == {True, False}
