import json
import subprocess
import sys

import pytest

from recallq.errors import RecallqError
from recallq.models.bkt import Bkt
from recallq.models.ebisu import Ebisu
from recallq.models.fsrs import Fsrs
from recallq.models.registry import load_model


def load_text(tmp_path, text, encoding="utf-8"):
    (tmp_path / "model.json").write_text(text, encoding)
    return load_model(str(tmp_path / "model.json"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_gives_its_values_and_defaults_for_the_rest(tmp_path, encoding):
    text = '{"model": "ebisu",\r\n "alpha": 2, "halflife_hours": 0.0001}'
    assert load_text(tmp_path, text, encoding) == Ebisu(alpha=2, beta=3, halflife_hours=0.0001)


def test_a_file_that_spells_out_the_defaults_is_the_named_model(tmp_path):
    text = '{"model": "bkt", "known": 0.1, "learn": 0.2, "guess": 0.25, "slip": 0.1}'
    assert load_text(tmp_path, text) == load_model("bkt") == Bkt()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not JSON"),
        pytest.param("[" * 100_000, "not JSON", id="deep"),
        ("[]", '"model" is one of'),
        ('{"model": ["bkt"]}', '"model" is one of'),
        ('{"model": "ebisu", "alpha": 0}', "alpha: "),
        ('{"model": "ebisu", "halflife_hours": NaN}', "halflife_hours: "),
        ('{"model": "ebisu", "half\\nlife": 1}', "half life: "),
        ('{"model": "bkt", "guess": 0.5, "slip": 0.5}', r"guess \+ slip"),
        ('{"model": "bkt", "terms": {"gato": {"guess": 0.9}}}', r"terms.gato: guess \+ slip"),
        ('{"model": "bkt", "terms": {"gato": {"known": 2}}}', "terms.gato.known: "),
        ('{"model": "bkt", "learn": 0.6, "forget": 0.6}', r"learn \+ forget"),
        ('{"model": "bkt", "max_guess": 0.6, "max_slip": 0.6}', r"max_guess \+ max_slip"),
        ('{"model": "hlr", "wrong": 1}', "wrong: "),
        ('{"model": "fsrs", "weights": [1]}', "weights: .*21"),
        (json.dumps({"model": "fsrs", "weights": [*Fsrs().weights[:20], 5]}), "weight 20 is 5"),
    ],
)
def test_a_bad_file_gets_one_line_with_the_cause(tmp_path, text, cause):
    with pytest.raises(RecallqError, match=cause) as raised:
        load_text(tmp_path, text)
    assert "model.json" in str(raised.value)
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize("name", ["ebsiu", "", "."])
def test_an_unknown_name_lists_the_models(name):
    with pytest.raises(RecallqError, match="adaptive, quizlet, ebisu"):
        load_model(name)


@pytest.mark.parametrize(
    ("name", "fingerprint"),
    [
        ("adaptive", "b08797dae089"),
        ("quizlet", "415e35a6cc52"),
        ("ebisu", "ffae98f30192"),
        ("bkt", "3501b5805eb2"),
        ("fsrs", "456ac8eecea1"),
        ("hlr", "b1a1d0a6a88e"),
    ],
)
def test_fingerprints_stay_as_they_are_because_redis_keys_hold_them(name, fingerprint):
    assert load_model(name).fingerprint() == fingerprint


def test_only_the_model_asked_for_is_imported():
    code = "import sys, recallq.models.registry as r; r.load_model('ebisu'); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "recallq.models.ebisu" in modules
    assert not {"scipy.optimize", "recallq.models.bkt"} & set(modules)
