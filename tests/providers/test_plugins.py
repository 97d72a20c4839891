import asyncio
import logging
import re
import subprocess
import sys
import tomllib
from importlib.metadata import EntryPoint
from pathlib import Path

import msgspec
import pytest
import yaml

from rollwise.api.analysis import Metric
from rollwise.providers import MetricPlugin, Pending, Reading, Verdict, registry
from rollwise.providers.registry import GROUP, Providers
from tests.providers.harness import NOW

DOC = (Path(__file__).parents[2] / "docs" / "metric-plugins.md").read_text()
EXAMPLE = dict(re.findall(r"```(\w+)\n(.*?)```", DOC, re.DOTALL))
ANSWERS = {
    "raises": lambda: int("hunter2"),
    "exits": lambda: sys.exit(1),
    "gives nothing": lambda: None,
    "gives a number as value": lambda: Reading(1, 1),
    "gives a number as metadata": lambda: Reading(1, "1", metadata={"total": 1}),
    "gives an unknown phase": lambda: Verdict("Running"),
    "gives a time without a zone": lambda: Pending(NOW.replace(tzinfo=None)),
}


class Faulty(MetricPlugin):
    async def measure(self, context):
        return ANSWERS[context.config]()


class Silent(MetricPlugin):
    async def measure(self, context):
        await asyncio.Event().wait()


class Talkative(MetricPlugin):
    async def measure(self, context):
        said = str(await context.secret("login", namespaced=True, public=["user"]))
        return Verdict(
            "Failed", value=said, message=said, metadata={"a": said}, metric_metadata={"a": said}, final=True
        )


def plugins(**targets):
    return Providers(EntryPoint(name, target, GROUP) for name, target in targets.items())


def metric(provider):
    return msgspec.convert({"name": "m", "provider": provider}, Metric)


@pytest.fixture
def documented(tmp_path, monkeypatch):
    """The example, installed as its package would be."""
    (tmp_path / "rollwise_queue.py").write_text(EXAMPLE["python"])
    (info := tmp_path / "rollwise_queue-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: rollwise-queue\nVersion: 1\n")
    [(name, target)] = tomllib.loads(EXAMPLE["toml"])["project"]["entry-points"][GROUP].items()
    (info / "entry_points.txt").write_text(f"[{GROUP}]\n{name} = {target}\n")
    monkeypatch.syspath_prepend(tmp_path)
    yield Providers()
    sys.modules.pop("rollwise_queue", None)


async def test_the_documented_plugin_measures(harness, documented):
    broker = await harness.serve({"messages": 12})
    harness.providers, harness.secrets["rabbitmq"] = documented, {"address": broker.url, "authorization": "Basic YTpi"}
    assert await harness.measure("plugin", yaml.safe_load(EXAMPLE["yaml"])["provider"]["plugin"]) == Reading(12, "12")
    assert broker.requests[0].path == "/api/queues/%2F/orders"


def test_the_documented_plugin_validates(documented):
    assert documented.first_error(metric(yaml.safe_load(EXAMPLE["yaml"])["provider"])) == ""
    assert "needs the field queue" in documented.first_error(metric({"plugin": {"example.com/queue": {}}}))


async def test_an_unknown_plugin_is_told_from_those_installed(harness):
    message = 'metric plugin "typo" is not installed; installed are "rollwise/compare"'
    assert (
        await harness.error("plugin", {"typo": {}})
        == harness.providers.first_error(metric({"plugin": {"typo": {}}}))
        == message
    )


@pytest.mark.parametrize("fault", ANSWERS)
async def test_a_faulty_plugin_is_named_and_logs_no_secret(harness, caplog, fault):
    caplog.set_level(logging.DEBUG, "rollwise")
    harness.providers = plugins(faulty=f"{__name__}:Faulty")
    message = await harness.error("plugin", {"faulty": fault}, secrets={"hunter2"})
    assert message.startswith('metric plugin "faulty" failed: ')
    assert "Traceback" in caplog.text
    assert "hunter2" not in message + caplog.text


@pytest.mark.parametrize("target", ["no_such_module:Plugin", "builtins:dict"])
async def test_a_plugin_that_does_not_load_leaves_the_others_working(harness, target):
    harness.providers, harness.run_secrets["login"] = plugins(broken=target, sound=f"{__name__}:Talkative"), {}
    assert (await harness.error("plugin", {"broken": {}})).startswith('metric plugin "broken" failed: ')
    assert (await harness.measure("plugin", {"sound": {}})).phase == "Failed"


async def test_a_silent_plugin_is_given_up_on(harness, monkeypatch):
    monkeypatch.setattr(registry, "PLUGIN_SECONDS", 0.01)
    harness.providers = plugins(silent=f"{__name__}:Silent")
    assert await harness.error("plugin", {"silent": {}}) == 'metric plugin "silent" did not answer within 0.01s'


async def test_a_secret_that_a_plugin_read_is_masked_everywhere(harness):
    harness.providers, harness.run_secrets["login"] = (
        plugins(p=f"{__name__}:Talkative"),
        {"user": "ann", "key": "hunter2"},
    )
    said = "{'user': 'ann', 'key': '*****'}"
    expected = Verdict(
        "Failed", value=said, message=said, metadata={"a": said}, metric_metadata={"a": said}, final=True
    )
    assert await harness.measure("plugin", {"p": {}}) == expected


def test_type_labels_are_those_of_argo_rollouts():
    labels = {"job": "Job", "newRelic": "NewRelic", "skywalking": "skywalking"}
    assert {field: metric({field: {}}).provider.type_label for field in labels} == labels
    assert metric({"plugin": {"any": {}}}).provider.type_label == "RPCPlugin"


def test_the_registry_loads_no_provider_until_one_is_used():
    script = "import sys, rollwise.providers.registry as r; r.Providers(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"aiohttp", "botocore", "rollwise.expr", "rollwise.providers.compare"} & set(loaded)
