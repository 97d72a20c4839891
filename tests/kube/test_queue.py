import asyncio
import weakref
from operator import itemgetter

import pytest

from rollwise.kube.errors import Interrupted, Unreachable
from rollwise.kube.queue import WorkQueue
from rollwise.kube.throttling import RateLimiter
from rollwise.kube.work import Priority
from tests.kube.virtual import clock, on_virtual_time, running


async def work_off(queue, within=0.001):
    keys = []
    try:
        async with asyncio.timeout(within):
            while True:
                keys.append(await queue.get())
                queue.done(keys[-1])
    except TimeoutError:
        return keys


async def delay_after_failing(queue, key):
    failed_at = clock()
    queue.retry(key)
    queue.done(await queue.get())
    return clock() - failed_at


@on_virtual_time
async def test_a_failing_key_is_retried_after_at_most_10_s_however_often_it_failed():
    queue = WorkQueue()
    delays = [await delay_after_failing(queue, "web") for _ in range(2000)]
    assert delays[:3] == pytest.approx([0.05, 0.1, 0.2])
    assert max(delays) == delays[-1] == pytest.approx(10)


@on_virtual_time
async def test_ordinary_events_never_feed_the_back_off():
    queue = WorkQueue()
    for _ in range(100):
        queue.add("web")
        queue.add_after("web", 0)
        await work_off(queue)
    assert await delay_after_failing(queue, "web") == pytest.approx(0.05)


@on_virtual_time
async def test_a_fresh_event_is_not_delayed_by_earlier_failures():
    queue = WorkQueue()
    for _ in range(20):
        await delay_after_failing(queue, "web")
    queue.retry("web")
    queue.add("web")
    assert await work_off(queue) == ["web"]


@on_virtual_time
async def test_back_off_is_per_key_and_ends_with_success():
    queue = WorkQueue()
    for _ in range(20):
        await delay_after_failing(queue, "web")
    assert await delay_after_failing(queue, "other") == pytest.approx(0.05)
    queue.forget("web")
    assert await delay_after_failing(queue, "web") == pytest.approx(0.05)


@on_virtual_time
async def test_changes_go_ahead_of_the_backlog_and_promote_a_key_in_it():
    queue = WorkQueue()
    for key in "abc":
        queue.add(key, Priority.BACKLOG)
    for key in "dcd":
        queue.add(key)
    queue.add("d", Priority.BACKLOG)
    assert len(queue) == 4
    assert await work_off(queue) == list("dcab")


@on_virtual_time
async def test_a_key_added_while_in_work_runs_again_afterwards_and_once():
    queue = WorkQueue()
    queue.add("web")
    await queue.get()
    queue.add("old", Priority.BACKLOG)
    queue.add("web")
    queue.add("web", Priority.BACKLOG)
    assert len(queue) == 1
    queue.done("web")
    assert await work_off(queue) == ["web", "old"]


@on_virtual_time
async def test_a_key_has_one_timer_and_the_earliest_wins():
    queue = WorkQueue()
    for seconds in (30, 5, 20):
        queue.add_after("web", seconds)
    queue.done(await queue.get())
    assert clock() == pytest.approx(5)
    assert await work_off(queue, within=60) == []


@on_virtual_time
async def test_a_retry_that_is_due_does_not_count_as_a_change_in_the_run_that_it_asks_for():
    queue = WorkQueue()
    queue.add("web")
    await queue.get()
    queue.add("web")
    queue.retry("web", after=0)
    queue.done("web")
    await queue.get()
    await asyncio.sleep(1)
    queue.done("web")
    assert await work_off(queue, within=60) == []


@on_virtual_time
async def test_a_cancelled_timer_does_not_fire():
    queue = WorkQueue()
    queue.add_after("web", 1)
    queue.cancel_timers("web")
    assert await work_off(queue, within=60) == []


@on_virtual_time
async def test_closing_drops_all_work_and_leaves_the_queue_usable():
    queue = WorkQueue()
    queue.add("waiting")
    queue.add_after("timed", 1)
    queue.close()
    queue.add("later")
    assert await work_off(queue, within=60) == ["later"]


@on_virtual_time
async def test_a_cancelled_worker_takes_no_key_with_it():
    queue = WorkQueue()
    first, second = asyncio.create_task(queue.get()), asyncio.create_task(queue.get())
    await asyncio.sleep(1)
    queue.add("web")
    first.cancel()
    assert await second == "web"


@on_virtual_time
async def test_nothing_is_kept_of_a_finished_key():
    queue, key = WorkQueue(), frozenset({"web"})
    await delay_after_failing(queue, key)
    queue.forget(key)
    alive = weakref.ref(key)
    del key
    await asyncio.sleep(1)
    assert alive() is None


@on_virtual_time
async def test_urgent_keys_go_first_wherever_they_were_waiting():
    queue = WorkQueue()
    queue.add("a", Priority.BACKLOG)
    for key in "bc":
        queue.add(key)
    for key in "cad":
        queue.add(key, Priority.URGENT)
    queue.add("d")
    queue.add("e", Priority.EMERGENCY)
    assert await work_off(queue) == list("ecadb")


@on_virtual_time
async def test_an_urgent_key_has_a_worker_of_its_own():
    queue = WorkQueue(workers=1)
    for key in "abc":
        queue.add(key)
    await queue.get()
    queue.add("c", Priority.URGENT)
    assert await work_off(queue) == ["c"]


@on_virtual_time
async def test_a_key_becomes_urgent_while_in_work_and_for_one_more_run():
    queue = WorkQueue()
    queue.add("web")
    priorities = [queue.work_on(await queue.get()).priority]
    queue.add("web", Priority.URGENT)
    priorities.append(queue.work_on("web").priority)
    for _ in range(2):
        queue.add("web")
        queue.done("web")
        priorities.append(queue.work_on(await queue.get()).priority)
    assert priorities == [Priority.CHANGE, Priority.URGENT, Priority.URGENT, Priority.CHANGE]


@on_virtual_time
async def test_only_a_change_after_the_workers_last_look_needs_another_run():
    queue = WorkQueue()
    for key in "ab":
        queue.add(key)
        queue.add(await queue.get())
        queue.work_on(key).clear_changes()
    queue.add("b")
    for key in "ab":
        queue.done(key)
    assert await work_off(queue) == ["b"]


@on_virtual_time
async def test_a_retry_comes_after_all_other_work():
    queue = WorkQueue()
    queue.retry("failed")
    await asyncio.sleep(1)
    queue.add("old", Priority.BACKLOG)
    queue.add("new")
    assert await work_off(queue) == ["new", "old", "failed"]


@on_virtual_time
async def test_namespaces_take_turns():
    queue = WorkQueue(namespace_of=itemgetter(0))
    for key in ("a1", "a2", "a3", "b1", "b2", "c1"):
        queue.add(key)
    assert await work_off(queue) == ["a1", "b1", "c1", "a2", "b2", "a3"]


class Tenants:
    """Ten workers and 40 requests a second. A run makes so many requests, each of which takes so long."""

    def __init__(self, requests, seconds):
        self.queue = WorkQueue(workers=10, namespace_of=itemgetter(0))
        self.limiter, self.requests, self.seconds = RateLimiter(40, 80), requests, seconds
        self.served = asyncio.Event()

    def flood(self, namespaces, priority=Priority.CHANGE):
        for namespace in range(namespaces):
            for number in range(300):
                self.queue.add((namespace, number), priority)

    async def handle(self, key, _):
        is_bystander = key[0] == "bystander"
        for _ in range(3 if is_bystander else self.requests):
            await self.limiter.wait()
            await asyncio.sleep(0.01 if is_bystander else self.seconds)
        if is_bystander:
            self.served.set()

    async def seconds_to_serve_a_bystander(self):
        began = clock()
        self.served.clear()
        self.queue.add(("bystander", 0))
        await self.served.wait()
        return clock() - began


@pytest.mark.parametrize(
    ("namespaces", "requests", "seconds", "priority"),
    [
        pytest.param(1, 1, 30, Priority.CHANGE, id="one hangs"),
        pytest.param(25, 1, 30, Priority.CHANGE, id="many hang"),
        pytest.param(5, 1, 30, Priority.EMERGENCY, id="aborts hang"),
        pytest.param(3, 500, 0.01, Priority.CHANGE, id="long runs"),
        pytest.param(1, 500, 0.01, Priority.URGENT, id="a flood of commands"),
    ],
)
@on_virtual_time
async def test_no_namespace_holds_up_another(namespaces, requests, seconds, priority):
    tenants = Tenants(requests, seconds)
    tenants.flood(namespaces, priority)
    async with running(tenants.queue.serve(tenants.handle)):
        for _ in range(10):
            await asyncio.sleep(7)
            assert await tenants.seconds_to_serve_a_bystander() < 3


@on_virtual_time
async def test_what_hangs_in_a_namespace_is_bounded():
    tenants = Tenants(requests=1, seconds=30)
    tenants.flood(2)
    async with running(tenants.queue.serve(tenants.handle)):
        await asyncio.sleep(20)
        assert len(tenants.queue.seconds_in_work()) == 20


@on_virtual_time
async def test_waiting_for_the_rate_limit_frees_no_worker():
    tenants = Tenants(requests=500, seconds=0.01)
    tenants.limiter = RateLimiter(1, 1)
    tenants.flood(50)
    async with running(tenants.queue.serve(tenants.handle)):
        await asyncio.sleep(60)
        assert len(tenants.queue.seconds_in_work()) == 10


@pytest.mark.parametrize(
    ("yields_after", "news", "error", "at"),
    [
        (None, Priority.URGENT, Unreachable, 10),
        (None, Priority.EMERGENCY, Interrupted, 0.5),
        (2, Priority.CHANGE, Interrupted, 2),
    ],
)
@on_virtual_time
async def test_a_request_is_given_up_only_once_it_has_stalled(yields_after, news, error, at):
    queue = WorkQueue()
    queue.add("web")
    work = queue.work_on(await queue.get())
    asyncio.get_running_loop().call_later(0.1, queue.add, "web", news)
    with work.running(), pytest.raises(Unreachable) as raised:
        async with work.limited(10, yields_after=yields_after):
            await asyncio.sleep(30)
    assert (raised.type, clock()) == (error, pytest.approx(at))


@on_virtual_time
async def test_waiting_for_the_rate_limit_does_not_count_against_a_requests_time():
    queue, limiter = WorkQueue(), RateLimiter(0.1, 1)
    queue.add("web")
    work = queue.work_on(await queue.get())
    with work.running():
        async with work.limited(2):
            await limiter.wait()
            await limiter.wait()
    assert clock() == pytest.approx(10)


@on_virtual_time
async def test_a_key_that_can_wait_runs_within_a_moment_however_often_it_is_put_off():
    queue, began = WorkQueue(), clock()
    for _ in range(3):
        queue.add_soon("web")
        assert await work_off(queue, within=0.05) == []
    assert await queue.get() == "web"
    assert clock() - began == pytest.approx(0.25)


@on_virtual_time
async def test_a_run_that_begins_anyway_serves_a_key_that_was_put_off():
    queue = WorkQueue()
    queue.add_soon("web")
    queue.add("web")
    assert await work_off(queue, within=60) == ["web"]


@on_virtual_time
async def test_a_key_that_is_put_off_while_it_runs_is_not_lost():
    queue = WorkQueue()
    queue.add("web")
    await queue.get()
    queue.add_soon("web")
    queue.cancel_timers("web")
    queue.done("web")
    assert await work_off(queue, within=60) == ["web"]


@on_virtual_time
async def test_no_key_is_put_off_for_more_than_five_seconds():
    queue = WorkQueue()
    for number in range(1000):
        queue.add_soon(number)
    assert len(await work_off(queue, within=5.01)) == 1000
