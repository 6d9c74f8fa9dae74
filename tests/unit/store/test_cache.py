from recallq.deck.values import Learner
from recallq.store.cache import LearnerCache
from recallq.store.save import Write
from recallq.store.sets import SetStore

LEARNER_BYTES = 700  # with no deck


def held_after(*uses, refreshed=()):
    cache = LearnerCache(SetStore(None, None, None), 3 * LEARNER_BYTES)
    for user in (*uses, *refreshed):
        cache.put(Write(None, Learner(user), b"", (), None), is_active=user not in refreshed)
        cache.trim()
    return {user for user in "abcd" if cache.get(user)}


def test_the_learner_longest_unused_goes_first():
    assert held_after(*"abcad") == set("acd")


def test_a_learner_read_only_for_a_refresh_displaces_nobody():
    assert held_after(*"abc", refreshed="d") == set("abc")
