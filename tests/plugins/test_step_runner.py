"""Step plugins from installed packages, good and bad."""

import asyncio
import importlib
import re
import sys
import tomllib
from datetime import timedelta
from pathlib import Path

import msgspec
import pytest
import yaml
from aiohttp import web
from aiohttp.test_utils import TestServer as Server
from msgspec import structs

from rollwise.api.rollout import decode_rollout
from rollwise.plan.rollout.plugin_calls import StepAnswer, StepCall
from rollwise.plugins.extensions import installed_extensions
from rollwise.plugins.step_runner import StepPluginRunner
from rollwise.steps import Phase
from tests.support.manifests import rollout

DOC = (Path(__file__).parents[2] / "docs" / "step-plugins.md").read_text()
ROLLOUT = decode_rollout(msgspec.json.encode(rollout()))
KEY = ("ns", "web")
SOURCE = """
import sys, threading
from rollwise.steps import Phase, StepPlugin, StepResult

calls, release = [], threading.Event()

class Blocking(StepPlugin):
    def run(self, context):
        calls.append("run")
        release.wait(60)
        calls.append("returned")
        return StepResult(Phase.RUNNING, status={"job": 7})

    def abort(self, context):
        calls.append("abort")
        return StepResult(Phase.SUCCESSFUL, f"undid {context.status}")

def doing(action):
    return type("Plugin", (StepPlugin,), {"run": lambda self, context: action()})

def nested(levels):
    return {"in": nested(levels - 1)} if levels else {}

Good = doing(lambda: StepResult(Phase.SUCCESSFUL, "two\\nlines \\udc80"))
Raising = doing(lambda: 1 / 0)
Exiting = doing(sys.exit)
Silent = doing(lambda: None)
Phaseless = doing(lambda: StepResult("Done"))
Untimely = doing(lambda: StepResult(Phase.RUNNING, requeue_after=5))
Listing = doing(lambda: StepResult(Phase.RUNNING, status=[1]))
Unstorable = doing(lambda: StepResult(Phase.RUNNING, status={"lock": release}))
Huge = doing(lambda: StepResult(Phase.RUNNING, status={"log": "x" * 70_000}))
Deep = doing(lambda: StepResult(Phase.RUNNING, status=nested(40)))
"""
BAD = {
    "Raising": "run() failed: ZeroDivisionError",
    "Exiting": "run() failed: SystemExit",
    "Silent": "expected StepResult, got NoneType",
    "Phaseless": "'Done' is not a valid Phase",
    "Untimely": "requeue_after a timedelta",
    "Listing": "got `array`",
    "Unstorable": "Event is unsupported",
    "Huge": "larger than 65536 bytes",
    "Deep": "deeper than 32 levels",
    "StepResult": "is not a subclass of rollwise.steps.StepPlugin",
    "Absent": "cannot be loaded",
}


def block(language):
    return re.search(f"```{language}\n(.*?)```", DOC, re.DOTALL)[1]


def call(name, operation="Run", attempt="first", executions=0):
    return StepCall(operation, name, 0, (attempt, 2, "steps", None), executions, b"{}", b"{}")


class Caller:
    def __init__(self, timeout):
        self.answered = asyncio.Queue()
        self.plugins = StepPluginRunner(self.answered.put_nowait, installed_extensions().steps, timeout=timeout)
        self.running = asyncio.create_task(self.plugins.run())

    async def answer(self, call, key=KEY):
        self.plugins.set_calls(key, ROLLOUT, [call])
        assert await self.answered.get() == key
        return self.plugins.answers(key)[call]


@pytest.fixture
def acme(tmp_path, monkeypatch):
    """Installs the plugins above and the documented one, and gives the module of the former."""
    [(group, documented)] = tomllib.loads(block("toml"))["project"]["entry-points"].items()
    entries = documented | {name: f"acme_steps:{name}" for name in ("Good", "Blocking", *BAD)}
    (tmp_path / "acme_steps.py").write_text(SOURCE)
    (tmp_path / "acme_ticket.py").write_text(block("python"))
    (tmp_path / "acme-1.dist-info").mkdir()
    lines = [f"[{group}]", *(f"{name} = {value}" for name, value in entries.items())]
    (tmp_path / "acme-1.dist-info" / "entry_points.txt").write_text("\n".join(lines))
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module("acme_steps")
    yield module
    module.release.set()
    for name in ("acme_steps", "acme_ticket"):
        sys.modules.pop(name, None)


@pytest.fixture
async def start(acme):
    callers = []
    yield lambda timeout=30: callers.append(Caller(timeout)) or callers[-1]
    for caller in callers:
        assert caller.running.cancel(), "a plugin has brought the caller down"


async def reached(calls, last):
    while last not in calls:  # noqa: ASYNC110 - another thread fills the list.
        await asyncio.sleep(0.01)


async def test_the_documented_example_opens_follows_and_withdraws_a_ticket(start, monkeypatch):
    requests, ticket = [], {"id": 7, "state": "open"}

    async def serve(request):
        requests.append((request.method, request.path, await request.json() if request.can_read_body else None))
        return web.json_response(ticket)

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", serve)
    step, caller = yaml.safe_load(block("yaml"))["steps"][0]["plugin"], start()
    first = structs.replace(call(step["name"]), config=msgspec.json.encode(step["config"]))
    later = structs.replace(first, executions=1, status=b'{"id":7}')
    async with Server(app) as server:
        monkeypatch.setenv("TICKETS_URL", f"http://127.0.0.1:{server.port}")
        assert await caller.answer(first) == StepAnswer(
            Phase.RUNNING, "ticket 7 is open", {"id": 7}, timedelta(minutes=1)
        )
        ticket["state"] = "rejected"
        assert (await caller.answer(later)).phase is Phase.FAILED
        assert await caller.answer(structs.replace(later, operation="Terminate")) == StepAnswer(Phase.SUCCESSFUL)
    assert requests == [
        ("POST", "/tickets", {"title": "Update web", "team": "payments"}),
        ("GET", "/tickets/7", None),
        ("DELETE", "/tickets/7", None),
    ]


@pytest.mark.parametrize(("name", "cause"), [*BAD.items(), ("unknown", "not installed")])
async def test_a_bad_plugin_is_an_error_that_says_why(start, name, cause):
    caller = start()
    answer = await caller.answer(call(name))
    assert (answer.phase, name in caller.plugins.installed) == (Phase.ERROR, name != "unknown")
    assert cause in answer.message


async def test_a_message_becomes_one_line_that_can_be_stored(start):
    assert (await start().answer(call("Good"))).message == "two lines ?"


async def test_a_call_is_made_once_and_its_answer_stands_until_it_is_withdrawn(start, acme):
    caller = start()
    acme.release.set()
    await caller.answer(call("Blocking"))
    caller.plugins.set_calls(KEY, ROLLOUT, [call("Blocking")])
    await caller.answer(call("Good"), ("ns", "other"))
    assert (list(caller.plugins.answers(KEY)), acme.calls) == ([call("Blocking")], ["run", "returned"])
    caller.plugins.set_calls(KEY, None, [])
    assert caller.plugins.answers(KEY) == {}


async def test_hung_calls_delay_no_other_rollout(start):
    caller = start()
    for number in range(50):
        caller.plugins.set_calls(("ns", str(number)), ROLLOUT, [call("Blocking", attempt=str(number))])
    assert (await caller.answer(call("Good"))).phase is Phase.SUCCESSFUL


async def test_a_hung_run_times_out_and_is_not_doubled_but_can_be_aborted(start, acme):
    caller = start(timeout=0.5)
    assert await caller.answer(call("Blocking")) == StepAnswer(Phase.ERROR, "run() did not return within 0.5s")
    again = await caller.answer(call("Blocking", executions=1))
    assert again == StepAnswer(Phase.ERROR, "an earlier run() has still not returned")
    await caller.answer(call("Blocking", "Abort"))
    await reached(acme.calls, "abort")
    assert acme.calls == ["run", "abort"]


async def test_an_abort_waits_for_the_run_that_it_undoes_and_gets_its_status(start, acme):
    caller = start()
    caller.plugins.set_calls(KEY, ROLLOUT, [call("Blocking")])
    await reached(acme.calls, "run")
    asyncio.get_running_loop().call_later(0.1, acme.release.set)
    assert (await caller.answer(call("Blocking", "Abort"))).message == "undid {'job': 7}"
    assert acme.calls == ["run", "returned", "abort"]
    assert list(caller.plugins.answers(KEY)) == [call("Blocking", "Abort")]
