"""The CPU that each input format takes to become events, measured in this process alone."""

import time
from functools import partial
from pathlib import Path

from recallq.errors import RecallqError
from recallq.events.decode import Decoder
from recallq.logfiles.logs import LogOptions, read_events
from recallq.settings import Settings
from tests.benchmarks.loads import encode, past_answers
from tests.benchmarks.report import Figure, Row
from tests.support import formats as written
from tests.support.schema_registry import schema_registry
from tests.support.undecoded import Record

_ROWS = 20_000
_SCHEMAS = Path(__file__).parents[3] / "schemas"


async def formats(bench):
    """Decoding every format of record and of file."""
    answers = list(past_answers(bench.scaled(_ROWS), ids=True))
    record = partial(Record, timestamp=time.time_ns() // 10**6)
    with schema_registry() as registry:
        for name, settings, make in _record_formats(record, registry):
            decode, records = Decoder(Settings(**settings)).decode, list(map(make, answers))
            cost = _cost(bench, name, partial(map, decode, records), len(answers))
            yield Row(f"Decoding a record: {name}", [cost])
    path = bench.folder / "log"
    for name, mapping, make, write in _FILE_FORMATS:
        path.write_bytes(write(list(map(make, answers))))
        events = partial(_events_in, path, LogOptions(mapping, user="ana"))
        yield Row(f"Reading a row: {name}", [_cost(bench, name, events, len(answers))])


def _cost(bench, name, events, count):
    costs = []
    for _ in bench.steps(name, 1 + bench.rounds):
        began = time.process_time()
        if sum(event is not None for event in events()) != count:
            raise RecallqError(f"{name}: some answers were skipped")
        costs.append((time.process_time() - began) * 1e6 / count)
    return Figure(costs[1:], "µs")


def _events_in(path, options):
    return (event for _, event in read_events(path, options))


def _record_formats(record, registry):
    avro = registry.avro((_SCHEMAS / "event.avsc").read_text())
    frame = registry.json('{"title": "Event", "type": "object"}')({})[:5]
    framed = {"schema_registry": registry.url}
    platform = {"mapping": str(_SCHEMAS / "mappings" / "platform.toml")}

    def as_json(make):
        return lambda answer: record(encode(make(answer)))

    def binary(answer):
        data, headers = written.binary_cloudevent(answer)
        return record(encode(data), headers=headers)

    structured = as_json(written.cloudevent)
    return [
        ("native JSON", {}, as_json(dict)),
        ("native JSON with no id", {}, as_json(lambda answer: answer | {"event_id": None})),
        ("a mapping file, with local times", platform, as_json(written.platform)),
        ("CloudEvents, structured", {"mapping": "cloudevents-structured"}, structured),
        ("CloudEvents, binary", {"mapping": "cloudevents-binary"}, binary),
        ("xAPI", {"mapping": "xapi"}, as_json(_statement)),
        ("registry JSON", framed, lambda answer: record(frame + encode(answer))),
        ("registry Avro", framed, lambda answer: record(avro(written.timestamped(answer)))),
    ]


def _statement(answer):
    return written.statement(answer, {"mbox": f"mailto:{answer['user_id']}@example.com"})


def _review(answer):
    """Anki numbers its cards, and has grades."""
    return answer | {"term_id": answer["term_id"].removeprefix("term-"), "grade": 3}


# Name, mapping, what makes a row of an answer, and what makes a file of the rows.
_FILE_FORMATS = [
    ("CSV", None, dict, written.table),
    ("gzipped CSV", None, dict, written.gzipped(written.table)),
    ("TSV", None, dict, partial(written.table, delimiter="\t")),
    ("JSON Lines", None, dict, written.json_lines),
    ("Parquet", None, dict, written.parquet),
    ("Anki", "anki", _review, written.reviews("id", "cid", "ease")),
    ("FSRS", "fsrs", _review, written.reviews("review_time", "card_id", "review_rating")),
    ("Duolingo", "duolingo", written.trace, written.table),
    ("xAPI", "xapi", _statement, written.json_lines),
]
