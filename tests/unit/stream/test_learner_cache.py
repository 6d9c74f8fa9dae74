from recallq.store.encoding import StoredLearner
from recallq.store.sets import SetStore
from recallq.stream.engine.cache import LearnerCache

LEARNER_BYTES = 500  # with no deck


def full_cache():
    cache = LearnerCache(SetStore(None, None), 3 * LEARNER_BYTES)
    for user in "abc":
        add(cache, user)
    return cache


def add(cache, user, active=True):
    cache.learners[user] = StoredLearner(user)
    cache.put([cache.learners[user]], active)


def test_the_learner_longest_unused_goes_first():
    cache = full_cache()
    cache.note_use([cache.learners["a"]])
    add(cache, "d")
    assert set(cache.learners) == set("acd")


def test_a_learner_read_only_for_a_refresh_displaces_nobody():
    cache = full_cache()
    add(cache, "d", active=False)
    assert set(cache.learners) == set("abc")


def test_room_is_made_before_a_load_by_those_outside_the_batch():
    cache = full_cache()
    cache.make_room({"a", "d", "e"})
    assert set(cache.learners) == {"a"}
