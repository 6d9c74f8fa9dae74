"""Normalised events for tests, and random logs of them."""

import uuid

from recallq.events.event import ANSWER, ERASE, MICROSECONDS, OPEN, UNDO, VIEW, Event

START = 1_780_000_000  # epoch seconds


def microseconds(seconds):
    """From seconds after START."""
    return round((START + seconds) * MICROSECONDS)


def answer(term, seconds, right=True, user="ana", set_id="s", event_id=None, **content):
    event_id = event_id or f"{term}@{seconds}"
    content.setdefault("score", float(bool(right)))
    return Event(ANSWER, user, set_id, term, event_id, microseconds(seconds), **content)


def view(term, seconds, user="ana", set_id="s"):
    return Event(VIEW, user, set_id, term, f"view-{term}@{seconds}", microseconds(seconds))


def undo(target, seconds):
    return Event(UNDO, *target[1:5], microseconds(seconds), source=target.source)


def opening(seconds, user="ana", set_id="s", exam=None):
    exam_at = 0 if exam is None else microseconds(exam)
    return Event(OPEN, user, set_id, "", f"open@{seconds}", microseconds(seconds), exam_at=exam_at)


def erasure(seconds, user="ana"):
    return Event(ERASE, user, "", "", f"erase@{seconds}", microseconds(seconds))


def random_log(rng, count, users=("ana",), sets=("s",), terms=12, span=5000):
    """Answers of every shape with tied times and shared ids, and views, undos and opens."""
    events = []
    for number in range(count):
        where = {"user": rng.choice(users), "set_id": rng.choice(sets)}
        term, seconds, roll = f"t{rng.randrange(terms)}", rng.randrange(0, span, 10), rng.random()
        answers = [event for event in events[-30:] if event.kind == ANSWER]
        if roll < 0.06:
            events.append(view(term, seconds, **where))
        elif roll < 0.12 and answers:
            events.append(undo(rng.choice(answers), seconds))
        elif roll < 0.18 and answers:
            rival = rng.choice(answers)
            at = rng.choice([rival.at, microseconds(seconds)])
            events.append(rival._replace(at=at, score=1 - rival.score, grade=0))
        elif roll < 0.2:
            events.append(opening(seconds, **where, exam=rng.choice([None, span * 3])))
        else:
            bits = rng.getrandbits(128)
            content = rng.choice(
                [{}, {}, {"question_type": 1, "choices": 4}, {"score": 0.75, "trials": 4}]
            )
            event_id = rng.choice([f"e{number}", f"{bits:032x}", str(uuid.UUID(int=bits))])
            right, direction = rng.random() < 0.7, int(rng.random() < 0.3)
            events.append(
                answer(
                    term, seconds, right, event_id=event_id, direction=direction, **where, **content
                )
            )
    return events


def with_sources(rng, events):
    """The events from several sources, with ids that collide, and some without a source too."""
    result = []
    for event in events:
        if event.kind == OPEN:
            result.append(event)
            continue
        event = event._replace(event_id=str(rng.randrange(4)))
        sources = rng.sample(["", "/web", "/ios"], k=rng.choice([1, 1, 2]))
        result += [event._replace(source=source) for source in sources]
    return result
