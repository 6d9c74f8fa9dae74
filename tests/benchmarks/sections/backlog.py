"""CPU per answer on a backlog of the usual load: by model, beside the peers, and scaled out."""

from tests.benchmarks.bench import once
from tests.benchmarks.costs import cost_rounds
from tests.benchmarks.loads import Load
from tests.benchmarks.peers.measure import measure_floor, measure_peers
from tests.benchmarks.report import Row, ratios
from tests.benchmarks.rig import serving

LEARNERS = 20_000
DEFAULT_MODEL = "adaptive"
MAIN_MODELS = DEFAULT_MODEL, "ebisu"
_PEER_ANSWERS = 4000  # in a round
_PASSES = 2  # over the learners, in one of recallq's rounds


def usual_load(bench):
    return Load(bench.scaled(LEARNERS))


async def saturate(bench, load, title, **options):
    """Each checkout's Costs, for answers that come faster than its workers take them."""

    def one_round(rig):
        return rig.cost(rig.load.stream(load.learners * _PASSES))

    async with serving(bench, load, **options) as rigs:
        return await cost_rounds(bench, rigs, title, one_round)


@once
async def usual_costs(bench, model):
    return await saturate(bench, usual_load(bench), model, model=model)


async def backlog(bench):
    """The worker's and Redis's CPU per answer on a backlog."""
    for model in MAIN_MODELS:
        costs = await usual_costs(bench, model)
        yield Row(f"A backlog, `{model}`: CPU per answer", costs)


async def peers(bench):
    """The same backlog through two other programs, and the least that Redis could do."""
    load = usual_load(bench)
    a, b = await measure_peers(bench, load, bench.scaled(_PEER_ANSWERS))
    yield Row("Peer A, a per-event Faust agent: CPU per answer", [a])
    yield Row("Peer B, Quix Streams, with the same queues as A: CPU per answer", [b])
    floor = await measure_floor(bench, load)
    yield Row("The floor: Redis's CPU for `HSET`, `DEL` and `ZADD`", [floor])
    for model in MAIN_MODELS:
        costs = await usual_costs(bench, model)
        for name, peer in (("A", a), ("B", b)):
            yield Row(f"{name} ÷ `{model}`", ratios([peer] * len(costs), costs))
        in_redis = [each.redis for each in costs]
        yield Row(f"Redis under `{model}` ÷ the floor", ratios(in_redis, [floor] * len(costs)))


async def replicas(bench):
    """The backlog with two replicas."""
    two = await saturate(bench, usual_load(bench), "replicas", replicas=2)
    yield Row("Two replicas: CPU per answer", two)
    yield Row("Two replicas ÷ one", ratios(two, await usual_costs(bench, DEFAULT_MODEL)))


async def cluster(bench):
    """The backlog with a Redis Cluster of three primaries."""
    three = await saturate(bench, usual_load(bench), "cluster", primaries=3)
    yield Row("Three Redis primaries: CPU per answer", three)
    yield Row("Three primaries ÷ one", ratios(three, await usual_costs(bench, DEFAULT_MODEL)))


async def models(bench):
    """The backlog under each of the other models."""
    for model in ("quizlet", "bkt", "fsrs", "hlr"):
        yield Row(f"A backlog, `{model}`: CPU per answer", await usual_costs(bench, model))
