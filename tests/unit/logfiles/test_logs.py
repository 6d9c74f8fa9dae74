import gzip
import io
import json
import tracemalloc
import uuid

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from recallq.errors import RecallqError
from recallq.events.event import BadEventError
from recallq.logfiles.logs import LogFile, LogOptions, read_events
from tests.support.schemas import SCHEMAS

HEADER = "user_id,term_id,answered_at,correct,score,question_type\n"
CLEAN = f"""{HEADER}007,niño,2026-01-02T10:00:00Z,true,,multiple_choice
NA,gato,2026-04-03T10:00:00Z,,0.5,
"""
SEMICOLONS = CLEAN.replace(",", ";").replace("0.5", "0,5")
TEN = 1_767_348_000_000_000


@pytest.fixture
def save(tmp_path):
    def write(content):
        path = tmp_path / "log"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def read(save):
    return lambda content, **options: [
        event for _, event in read_events(save(content), LogOptions(**options))
    ]


def parquet(**columns):
    file = io.BytesIO()
    pq.write_table(pa.table(columns), file)
    return file.getvalue()


def test_a_clean_file(read):
    first, second = read(CLEAN)
    assert (first.user_id, first.term_id, first.at, first.score) == ("007", "niño", TEN, 1)
    assert (second.user_id, second.score) == ("NA", 0.5)


SAVED = {
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": SEMICOLONS,
    "sep line": "sep=;\n" + SEMICOLONS,
    "german": SEMICOLONS.replace("true", "WAHR"),
    "quoted decimal comma": CLEAN.replace("0.5", '"0,5"'),
    "percent": CLEAN.replace("0.5", "50 %"),
    "headings": CLEAN.replace("user_id,term_id,answered_at", " User ID,termId,ANSWERED-AT "),
    "order": "\n".join(",".join(line.split(",")[::-1]) for line in CLEAN.splitlines()),
    "title": 'Answers, "spring term\nscore\n,,,\n' + CLEAN,
    "title in brackets": "[Export] {2026}\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,,,,\n  \n"),
    "padding": CLEAN.replace(",", " , "),
    "trailing commas": CLEAN.replace("choice\n", "choice,,\n").replace("0.5,", "0.5"),
    "space in time": CLEAN.replace("T10", " 10"),
    "names": CLEAN.replace("multiple_choice", "Multiple choice"),
    "blanks from R": CLEAN.replace(",,", ",NA,"),
    "gzip": gzip.compress(CLEAN.encode()),
    **{word: CLEAN.replace("true", word) for word in ("TRUE", "yes", "1", "1.0", "Y")},
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(read, name):
    assert read(SAVED[name]) == read(CLEAN)


def test_files_joined_end_to_end(read):
    assert read(("\ufeff" + CLEAN) * 2) == read(CLEAN) * 2


LOCAL = CLEAN.replace("2026-01-02T", "02/01/2026 ").replace("2026-04-03T", "03/04/2026 ")


@pytest.mark.parametrize(
    ("content", "message", "options"),
    [
        (CLEAN.replace("Z", ""), "line 2: answered_at: .*--timezone", {"timezone": "UTC"}),
        (LOCAL, "line 2: answered_at: .*--time-format", {"time_format": "%d/%m/%Y %H:%M:%S%z"}),
        (CLEAN.encode("cp1252"), "line 2: term_id: .*--encoding", {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16"), "line 1 .*--encoding", {"encoding": "utf-16"}),
    ],
    ids=["zone", "date", "cp1252", "utf-16"],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(read, content, message, options):
    with pytest.raises(RecallqError, match=message):
        read(content)
    assert read(content, **options) == read(CLEAN)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "empty"),
        ("a,b\n1,2\n", {}, "line 1: no column user_id among 'a', 'b'"),
        ("user_id,term_id\n", {}, "no column score or correct or grade"),
        (CLEAN.replace("score", "User ID"), {}, "more than one column"),
        (CLEAN, {"mapping": "anki"}, "no column ease"),
        ("id,cid,ease\n", {"mapping": "anki"}, "--user"),
        ("id,cid,ease\n1767348000000,1.7E+12,3", {"mapping": "anki", "user": "a"}, "plain digits"),
        (CLEAN, {"encoding": "latin-99"}, "no encoding"),
        (CLEAN, {"time_format": "%d %d"}, "--time-format"),
        (gzip.compress(CLEAN.encode())[:-9], {}, "cut short"),
        (parquet(user_id=["a"])[:-9], {}, "Parquet"),
        (b"PK\3\4\0\0", {}, "Save a workbook as CSV"),
        ('[\n{"user_id": 1}]', {}, "JSON array"),
        ("x" * 2_000_000, {}, "line 1 is over the limit"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_an_unreadable_file_is_named_with_the_cause(read, content, options, message):
    with pytest.raises(RecallqError, match=message):
        read(content, **options)


def test_bad_rows_come_with_their_lines_among_the_good(save):
    good = "a,t,1767348000,true,,\n"
    rows = ['"a\nb",t,1767348000,1,,\n', "\n", "a,t,1767348000,,0,5,written\n", good, "Total,2\n"]
    with LogFile(save(f'Title\n{HEADER}{"".join(rows)}"a,t\n{good}'), LogOptions()) as log:
        entries = list(log)
    lines = [(line, isinstance(entry, BadEventError)) for line, entry in entries]
    assert lines == [(3, False), (6, True), (7, False), (8, True), (9, True)]
    assert "up to line 10" in str(entries[-1][1])


def test_a_bad_row_is_named_before_a_later_line_that_ends_the_reading(read):
    good = "a,t,1767348000,true,,\n" * 55
    with pytest.raises(RecallqError, match="line 57: correct"):
        read(f"{HEADER}{good}a,t,1767348000,maybe,,\n{'x' * 2**21}")


def test_json_lines_go_on_after_a_broken_first_line(save):
    good = json.dumps({"user_id": "a", "term_id": "t", "correct": "yes", "answered_at": 2e9})
    with LogFile(save(f"id\n{good}\r\n\n[1]\n{good}"), LogOptions()) as log:
        lines = [(line, isinstance(entry, BadEventError)) for line, entry in log]
    assert lines == [(1, True), (2, False), (4, True), (5, False)]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_parquet_types(read, pack):
    nanoseconds = pa.array([TEN * 1000 + 7], pa.timestamp("ns", "Asia/Tokyo"))
    content = parquet(
        **{"User ID": [7], "term_id": pa.array(["t"]).dictionary_encode(), "set_id": [""]},
        event_id=pa.array([uuid.UUID(int=1).bytes], pa.uuid()),
        answered_at=nanoseconds,
        grade=[3.0],
        choices=[float("nan")],
    )
    (event,) = read(pack(content))
    assert event[1:6] == ("7", "default", "t", str(uuid.UUID(int=1)), TEN)
    assert (event.grade, event.choices) == (3, 0)


def test_a_parquet_time_without_a_zone_is_ambiguous(read):
    time = pa.array([TEN], pa.timestamp("us"))
    content = parquet(user_id=["a"], term_id=["t"], correct=[True], answered_at=time)
    with pytest.raises(RecallqError, match="--timezone"):
        read(content)
    assert read(content, timezone="UTC")[0].at == TEN


def example(name, **options):
    path = SCHEMAS / "examples/files" / name
    return [event for _, event in read_events(path, LogOptions(**options))]


def test_anki_and_fsrs_agree_and_a_reschedule_is_no_answer():
    anki = example("anki.csv", mapping="anki", user="ana", set="deck")
    assert anki == [*example("fsrs.csv", mapping="fsrs", user="ana", set="deck"), None]
    assert anki[0][1:4] == ("ana", "deck", "1700000000001")
    assert [(event.score, event.grade, event.question_type) for event in anki[:2]] == [
        (0, 1, 3),
        (1, 3, 3),
    ]


def test_duolingo_rows_hold_several_trials():
    first, _ = example("duolingo.csv", mapping="duolingo")
    assert (*first[1:4], first.at, first.score, first.trials) == (
        *("u:ana", "es", "5e1f0a"),
        *(TEN, 0.75, 4),
    )


def test_one_mapping_reads_nested_json_and_its_flattened_export(read):
    mapping = str(SCHEMAS / "mappings/platform.toml")
    nested = (SCHEMAS / "examples/formats/platform.json").read_text().replace("\n", "")
    assert example("platform.csv", mapping=mapping) == [*read(nested, mapping=mapping), None]


def test_memory_does_not_grow_with_the_file(save):
    def peak(rows):
        path = save(HEADER + "".join(f"u{n},t,1767348000,1,,\n" for n in range(rows)))
        tracemalloc.start()
        try:
            assert sum(1 for _ in read_events(path, LogOptions())) == rows
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(10_000) < peak(1000) + 50_000


def test_cloudevents_flattened_into_a_table(read):
    table = "id,time,data.user_id,data.term_id,data.correct\ne,1767348000,ana,perro,1"
    (event,) = read(table, mapping="cloudevents-structured")
    assert event[1:6] == ("ana", "default", "perro", "e", TEN)
