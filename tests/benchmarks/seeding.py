"""Filling Redis quickly: a real worker writes a few learners, and the rest are copies of them.

This relies only on a learner's id being in the names of their keys and in the members that stand
for them in shared sets, and nowhere else. So it serves any checkout's format.
"""

import re
from collections import defaultdict

_COPIES_AT_ONCE = 500


async def seed(rig, load, steps):
    """Gives every learner their history. The rig's workers must be running."""
    await rig.define({"set_id": set_id, "terms": load.term_ids} for set_id in load.set_ids())
    await rig.drain()
    for template in range(load.templates):
        await rig.send(load.history(template))
    await rig.drain()
    with rig.paused():
        templates = Templates(rig.clients, [load.user_id(n) for n in range(load.templates)])
    copies = range(load.templates, load.learners)
    starts = range(0, len(copies), _COPIES_AT_ONCE)
    for step in steps("seeding", len(starts)):
        some = copies[starts[step] :][:_COPIES_AT_ONCE]
        templates.copy(rig, {load.user_id(n): load.user_id(n % load.templates) for n in some})


class Templates:
    """All that Redis holds of some learners."""

    def __init__(self, clients, user_ids):
        self._find_user = re.compile("|".join(user_ids).encode()).search
        # Each of these has a list for each user id.
        self._dumps = defaultdict(list)
        self._members = defaultdict(list)
        for redis in clients:
            for key in set(redis.scan_iter(count=10_000)):
                self._read(redis, key)

    def copy(self, rig, template_of):
        """`template_of` maps each new user id to the one that it is a copy of."""
        pipelines = [client.pipeline(transaction=False) for client in rig.clients]
        additions = defaultdict(list)
        for user_id, template in template_of.items():
            old, new = template.encode(), user_id.encode()
            for key, dump in self._dumps[old]:
                new_key = key.replace(old, new)
                pipelines[rig.primary_of(new_key)].restore(new_key, 0, dump)
            for command, key, score, member in self._members[old]:
                additions[command, key] += [*score, member.replace(old, new)]
        for pipeline in pipelines:
            pipeline.execute()
        # A worker drops a booking whose deck it cannot find, so the decks have gone first.
        for (command, key), arguments in additions.items():
            rig.clients[rig.primary_of(key)].execute_command(command, key, *arguments)

    def _read(self, redis, key):
        if user := self._find_user(key):
            self._dumps[user[0]].append((key, redis.dump(key)))
        elif redis.type(key) == b"zset":
            for member, score in redis.zrange(key, 0, -1, withscores=True):
                self._note_member("ZADD", key, [score], member)
        elif redis.type(key) == b"set":
            for member in redis.smembers(key):
                self._note_member("SADD", key, [], member)

    def _note_member(self, command, key, score, member):
        if user := self._find_user(member):
            self._members[user[0]].append((command, key, score, member))
