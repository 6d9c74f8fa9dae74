from tests.support.engine import rig

__all__ = ["rig"]
