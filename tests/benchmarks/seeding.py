"""Filling Redis quickly: the engine writes a few learners, and the rest are copies of them."""

import re
import time
from collections import defaultdict

from recallq.events.decode import event_from_fields
from recallq.events.event import TermSet
from recallq.models.registry import load_model
from recallq.store.commands import split, write
from recallq.store.connection import connect
from recallq.store.sets import SetUpdate
from recallq.stream.engine import Engine
from recallq.study.erasure import Place

_COPIES_AT_ONCE = 500


async def seed(settings, clients, load, steps):
    """Gives every learner their history. `clients` has a Redis client for each primary."""
    async with connect(settings.redis_url()) as connection:
        await _write_templates(connection, settings, load)
        keys, entries = _read_templates(clients, load)
        starts = range(load.templates, load.learners, _COPIES_AT_ONCE)
        for step in steps("seeding", len(starts)):
            learners = range(starts[step], min(starts[step] + _COPIES_AT_ONCE, load.learners))
            await write(connection, _copy(load, learners, keys, entries))


async def _write_templates(connection, settings, load):
    engine = Engine(connection, settings, load_model(settings.model))
    engine.assign(range(settings.partitions), settings.partitions)
    await engine.apply_sets(
        [
            SetUpdate(set_id, TermSet(set_id, tuple(load.term_ids)), 0, offset, 0)
            for offset, set_id in enumerate(load.set_ids())
        ]
    )
    # With no decks yet, this only marks the shards as current, so that no worker sweeps them.
    while not (await engine.tick()).wait:
        pass
    now = time.time_ns() // 1000
    events, places = [], []
    for template in range(load.templates):
        history = [event_from_fields(answer, now) for answer in load.history(template)]
        events += history
        places += [Place(template % settings.partitions)] * len(history)
    outcome = await engine.apply(events, places)
    assert outcome.applied == len(events)


def _read_templates(clients, load):
    """Per template: its keys with their dumps, and its entries in the schedules and indexes."""
    user_ids = [_user_id(load, template) for template in range(load.templates)]
    find_user = re.compile(b"|".join(user_ids)).search
    keys, entries = defaultdict(list), defaultdict(list)
    for redis in clients:
        for key in set(redis.scan_iter(count=10_000)):
            if user := find_user(key):
                keys[user[0]].append((key.decode(), redis.dump(key)))
                continue
            for command, *score, member in _members(redis, key):
                if user := find_user(member):
                    entries[user[0]].append(((command, key.decode()), score, member))
    return keys, entries


def _members(redis, key):
    kind = redis.type(key)
    if kind == b"zset":
        return [("ZADD", int(at), entry) for entry, at in redis.zrange(key, 0, -1, withscores=True)]
    return [("SADD", member) for member in redis.smembers(key)] if kind == b"set" else []


def _copy(load, learners, keys, entries):
    commands, additions = [], defaultdict(list)
    for learner in learners:
        template, user = _user_id(load, learner % load.templates), _user_id(load, learner)
        names = template.decode(), user.decode()
        commands += [("RESTORE", key.replace(*names), 0, dump) for key, dump in keys[template]]
        for head, score, member in entries[template]:
            additions[head] += *score, member.replace(template, user)
    return commands + [each for head, rest in additions.items() for each in split(head, rest)]


def _user_id(load, learner):
    return load.deck(learner)["user_id"].encode()
