import asyncio

from aiokafka.protocol.group import LeaveGroupRequest

from recallq.kafka.group import join_group
from tests.support.topics import create_topic


async def next_assignment(group):
    before = group.assignment
    async with asyncio.timeout(60):
        while group.assignment in (before, None):
            await group.poll(0.05)
    return group.assignment


async def test_a_rebalance_that_meets_a_replica_on_its_way_out_lets_it_back_in(settings):
    """A long outage makes every replica leave, and the first to go starts a rebalance."""
    for topic in (settings.topics.events, settings.topics.sets):
        create_topic(settings, topic, 1)
    async with join_group(settings) as group:
        first = await next_assignment(group)
        coordinator, is_leaving = group._consumer._coordinator, asyncio.Event()
        send, poll_interval = coordinator._send_req, coordinator._max_poll_interval

        async def answer_a_leave_slowly(request):
            reply = await send(request)
            if isinstance(request, LeaveGroupRequest) and not is_leaving.is_set():
                is_leaving.set()
                await asyncio.sleep(60)
            return reply

        coordinator._send_req, coordinator._max_poll_interval = answer_a_leave_slowly, 0
        await is_leaving.wait()
        coordinator._max_poll_interval = poll_interval
        coordinator.request_rejoin()
        assert await next_assignment(group) is not first
