"""A feature that no Rollout uses costs the controller neither time at its start nor memory."""

import importlib.util
import subprocess
import sys

import pytest

UNUSED = (
    "controllers.analysis_run",
    "controllers.experiment",
    "expr",
    "notifications.controller",
    "plan.analysis.planner",
    "plan.experiment",
    "plan.rollout.workloads.stateful_sets",
    "plugins.go",
    "providers.compare",
    "providers.http",
    "routers.istio",
    "routers.nginx",
)
SCRIPT = """
import sys

import rollwise.cli.controller, rollwise.controllers.process
from tests.plan.world import canary, deployed

deployed(canary(25, 50)).set_image("v2").settle()
print(*sys.modules)
"""


@pytest.fixture(scope="module")
def imported(pytestconfig):
    return subprocess.check_output([sys.executable, "-c", SCRIPT], cwd=pytestconfig.rootpath, text=True).split()


@pytest.mark.parametrize("feature", UNUSED)
def test_a_basic_canary_imports_no_other_feature(imported, feature):
    assert importlib.util.find_spec(f"rollwise.{feature}")
    assert f"rollwise.{feature}" not in imported
