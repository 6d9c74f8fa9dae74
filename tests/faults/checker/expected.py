"""What one deck must be, given its answers."""

from collections import defaultdict

from tests.faults.checker.rules import Study


class ExpectedDeck:
    """`answers` come oldest first, and `reference` is the module of a model. Times are seconds."""

    def __init__(self, answers, set_terms, reference):
        self._answers = answers
        self._reference = reference
        self._study = Study(answers, set_terms)
        self._memories = defaultdict(reference.Memory)  # by term
        for answer in answers:
            self._memories[answer.term_id].review(
                answer.direction, answer.correct, answer.at / 1000
            )

    def check_cards(self, cards, at):
        """`cards` are those of an export at that time."""
        recalls = {(card["term_id"], card["direction"]): card["recall"] for card in cards}
        answered = {(answer.term_id, answer.direction) for answer in self._answers}
        assert answered <= recalls.keys(), "An answered card is missing"
        for (term, direction), recall in recalls.items():
            expected = self._memories[term].recall(direction, at)
            is_close = abs(recall - expected) <= self._reference.ACCURACY
            assert is_close, f"The recall of {direction}:{term} is {recall}, not {expected}"

    def check_status(self, status):
        expected = self._study.progress() | {"model": self._reference.MODEL_FILE["model"]}
        found = {name: status[name] for name in expected}
        assert found == expected, f"The status has {found}, not {expected}"

    def check_queue(self, queue, at, size, tolerance):
        """`queue` is a list of members and scores, weakest first. It must be true at that time."""
        tolerance += self._reference.ACCURACY
        scores = {}
        for member, score in queue:
            direction, term = member.split(":", 1)
            assert term not in scores, f"The queue holds {term} twice"
            assert term in self._study.allowed, f"The queue holds {term}, which is not eligible"
            assert direction in self._study.directions(term), f"The deck does not ask {member}"
            recall = self._memories[term].recall(direction, at)
            assert abs(score - recall) <= tolerance, f"{member} scores {score}, not {recall}"
            scores[term] = score

        assert len(queue) <= size, "The queue is too long"
        for term in scores.keys() | self._study.eligible:
            assert term in scores or len(queue) == size, f"The queue has room, but lacks {term}"
            # A term that is left out counts as no weaker than the queue's last.
            score = scores.get(term, queue[-1][1])
            assert self._weaker_recall(term, at) >= score - tolerance, f"{term} ranks too high"

    def _weaker_recall(self, term, at):
        memory = self._memories[term]
        return min(memory.recall(direction, at) for direction in self._study.directions(term))
