"""`python -m recallq.precompile` fills the cache of machine code for every model."""

from recallq.deck.rehearsal import rehearse
from recallq.models.registry import MODEL_NAMES, load_model

if __name__ == "__main__":
    for name in MODEL_NAMES:
        rehearse(load_model(name))
