"""Which cards may be asked, and when that next changes. Recall alone orders those.

The rest of recallq knows a policy only by these names:

- `PROGRESS_DTYPE` is what it keeps for each term of a deck, all zero at first.
- `note_answers` moves that on by answers and views, in the order in which they fold.
- `judge` gives a `Verdict` on a deck at a moment.
"""

from recallq.policy.progress import PROGRESS_DTYPE, note_answers
from recallq.policy.rests import judge
from recallq.policy.verdict import Verdict

__all__ = ["PROGRESS_DTYPE", "Verdict", "judge", "note_answers"]
