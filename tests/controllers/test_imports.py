"""A feature that no Rollout uses costs the controller neither time at its start nor memory."""

import importlib.util
import subprocess
import sys

import pytest

UNUSED = (
    "controllers.analysis_run",
    "controllers.experiment",
    "controllers.rollout.config",
    "controllers.routing.elb",
    "expr",
    "notifications.controller",
    "plan.analysis.planner",
    "plan.experiment",
    "plan.rollout.groups",
    "plan.rollout.strategies.blue_green",
    "plan.rollout.workloads.replica_sets.config_copies",
    "plan.rollout.workloads.stateful_sets",
    "plugins.go",
    "providers",
    "routers.istio",
    "routers.nginx",
)
SCRIPT = """
import sys

import rollwise.cli.controller, rollwise.controllers.process
from rollwise.kube.client import Client
from rollwise.offline.clock import Clock
from rollwise.offline.cluster import Cluster
from rollwise.offline.process import ControllerProcess, kill_all
from rollwise.offline.transport import SimulatedTransport
from rollwise.plugins.extensions import installed_extensions
from tests.support.manifests import pod_template, rollout

clock = Clock()
cluster = Cluster(clock, reaction_time=lambda: 0.01, start_delay=lambda: 1)
transport = SimulatedTransport("controller", cluster, lambda _: 0.005)
process = ControllerProcess(clock, Client(transport), transport, installed_extensions(), election=None, on_error=print)
typed = {"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout"}
cluster.store.create("rollouts", typed | rollout("web", steps=[{"setWeight": 50}], replicas=4))
clock.run(10)
cluster.store.patch("rollouts", "web", {"spec": {"template": pod_template("web", "web:2")}})
clock.run(30)
status = cluster.store.get("rollouts", "web")["status"]
assert (status["phase"], status["observedGeneration"]) == ("Healthy", "2"), status
kill_all(clock, [process])
print(*sys.modules)
"""


@pytest.fixture(scope="module")
def imported(pytestconfig):
    return subprocess.check_output([sys.executable, "-c", SCRIPT], cwd=pytestconfig.rootpath, text=True).split()


@pytest.mark.parametrize("feature", UNUSED)
def test_a_basic_canary_imports_no_other_feature(imported, feature):
    assert importlib.util.find_spec(f"rollwise.{feature}")
    assert f"rollwise.{feature}" not in imported
