"""The study rules of docs/study-rules.md, for one deck that holds only answers."""

from dataclasses import dataclass, field

BOTH_DIRECTIONS = ("forward", "reverse")
PLACES = 7
STUCK_AFTER = 6  # misses in a row


@dataclass
class Term:
    """A term that the learner has seen."""

    waited: int = 0  # the deck's questions since this term's last
    right_in_a_row: int = 0  # in any direction
    misses_in_a_row: dict = field(default_factory=dict)  # by direction answered
    last_direction: str = ""
    directions: tuple = ()  # those that the deck asks

    @property
    def misses(self):
        return self.misses_in_a_row[self.last_direction]

    @property
    def is_right_in_each_direction(self):
        return all(self.misses_in_a_row.get(direction) == 0 for direction in self.directions)

    @property
    def rights(self):
        """The right answers that count."""
        if self.is_right_in_each_direction or self.right_in_a_row >= 5:
            return self.right_in_a_row
        return 0

    @property
    def is_mastered(self):
        return self.right_in_a_row >= 2 and self.is_right_in_each_direction


class Study:
    """What the rules make of `answers`, oldest first.

    `set_terms` are the terms of a set that asks both directions, or None without a set.
    The terms in `eligible` must compete for the queue, and only those in `allowed` may be in it.
    The two differ only when every term rests, where the rules leave the number open.
    """

    def __init__(self, answers, set_terms):
        self._set_size = len(set_terms or ())
        self._seen = _seen_terms(answers, set_terms)
        self._unseen = [name for name in set_terms or () if name not in self._seen]
        rested = [name for name, term in self._seen.items() if term.waited >= self._rest(term)]
        entering = self._unseen[: self._free_places()]
        self.eligible = self.allowed = {*rested, *entering}
        if not self.eligible:
            self.eligible = self._longest_waiting(1)
            self.allowed = self._longest_waiting(10 if len(self._seen) >= 16 else 3)

    def directions(self, name):
        return self._seen[name].directions if name in self._seen else BOTH_DIRECTIONS

    def progress(self):
        """The fields of the status that the rules decide."""
        mastered = sum(term.is_mastered for term in self._seen.values())
        learning = len(self._seen) - mastered
        return {
            "unseen": len(self._unseen),
            "learning": learning,
            "mastered": mastered,
            "done": not self._unseen and not learning,
        }

    def _rest(self, term):
        if term.misses:
            return 2 ** min(term.misses, STUCK_AFTER)
        return max(2, self._rest_after_right(term.rights))

    def _rest_after_right(self, rights):
        longest = self._set_size - 10
        if rights == 0:
            return 0
        if not self._unseen:
            return min(32, longest) * (2 if rights >= 10 else 1)
        if rights == 1:
            return min(5, longest)
        if rights <= 4:
            return min(128, 4 * longest)
        return 512

    def _free_places(self):
        terms = self._seen.values()
        # The next question is then the 6th or the 7th after a fresh miss.
        if any(term.misses == 1 and term.waited in (5, 6) for term in terms):
            return 0
        in_progress = sum(term.rights < 2 for term in terms)
        stuck = [term for term in terms if term.misses >= STUCK_AFTER]
        going_well = sum(term.rights > 0 for term in terms)
        earned = going_well + sum(term.misses for term in stuck) // 75
        return max(0, PLACES - in_progress + min(len(stuck), earned))

    def _longest_waiting(self, count):
        names = sorted(self._seen, key=lambda name: self._seen[name].waited, reverse=True)
        not_just_asked = [name for name in names if self._seen[name].waited >= 2]
        return set(not_just_asked[:count] or names[:1])


def _seen_terms(answers, set_terms):
    """By name. A term that its set no longer holds is left out."""
    terms = {}
    for number, answer in enumerate(answers, 1):
        term = terms.setdefault(answer.term_id, Term())
        term.waited = len(answers) - number
        term.last_direction = answer.direction
        if answer.correct:
            term.right_in_a_row += 1
            term.misses_in_a_row[answer.direction] = 0
        else:
            term.right_in_a_row = 0
            term.misses_in_a_row[answer.direction] = (
                term.misses_in_a_row.get(answer.direction, 0) + 1
            )
        term.directions = BOTH_DIRECTIONS if set_terms else tuple(term.misses_in_a_row)
    return {name: term for name, term in terms.items() if not set_terms or name in set_terms}
