import ebisu
import pytest

from recallq.dev.page.charts import chart
from recallq.models.protocol import Asking
from recallq.models.registry import load_model
from tests.support.events import START, answer, view

HOUR = 3600


def test_a_chart_follows_the_ebisu_package():
    events = [view("a", 0), answer("a", 5 * HOUR, False), answer("a", 5 * HOUR, direction=1)]
    drawn = chart(load_model("ebisu"), events, Asking(0), now=START + 8 * HOUR)
    belief = ebisu.updateRecall((3, 3, 24), 0, 1, 5)
    for (_, recall), hours in [(drawn["now"], 3), (drawn["ahead"]["1 day"], 24)]:
        assert recall == pytest.approx(ebisu.predictRecall(belief, hours, exact=True), abs=1e-3)
    assert [mark["right"] for mark in drawn["answers"]] == [False]
    along = [x for x, _ in drawn["line"]]
    assert along == sorted(along)
    assert (along[0], along[-1]) == (0, 1)
