"""What the controller does for one Rollout while it has many, at the default `--qps`. The time is virtual."""

from dataclasses import replace
from itertools import product

import pytest

from rollwise.api.kinds import ANALYSIS_RUN, ROLLOUT
from rollwise.api.names import HASH_LABEL, INSTANCE_LABEL
from rollwise.controllers.rollout import reconciler
from rollwise.kube.client import Client
from rollwise.offline import process
from rollwise.offline.clock import Clock
from rollwise.offline.cluster import Cluster
from rollwise.offline.preview.fakes import FakeProviders
from rollwise.offline.transport import SimulatedResponse, SimulatedTransport
from rollwise.plugins.extensions import Extensions
from rollwise.providers.contract import Verdict
from rollwise.runtime.options import Election
from tests.support.manifests import pod_template, rollout

DEFAULT_FLAGS = {"qps": 40, "burst": 80, "rollout_workers": 10, "analysis_workers": 30}
STEPS = [{"setWeight": weight} for weight in (25, 50, 75)]
WAVE = [f"app-{number}" for number in range(40)]
SEARCH = ("GET", "replicasets", "")
COMMANDS = {
    "promote": ({"pauseConditions": None}, lambda status: status["currentStepIndex"] == 2),
    "abort": ({"abort": True}, lambda status: status["phase"] == "Degraded"),
}


class Passing(FakeProviders):
    async def measure(self, _context):
        return Verdict("Successful")


class Fleet:
    def __init__(self):
        self.clock, self.errors, self.processes, self.pod_seconds = Clock(), [], [], 1
        self.reaction_seconds = 0.01
        self.cluster = Cluster(
            self.clock, reaction_time=lambda: self.reaction_seconds, start_delay=lambda: self.pod_seconds
        )
        self.store = self.cluster.store

    def start(self, election=None):
        transport = SimulatedTransport(f"controller-{len(self.processes)}", self.cluster, lambda _: 0.005)
        extensions = Extensions({}, Passing(), ())
        started = process.ControllerProcess(
            self.clock, Client(transport), transport, extensions, election=election, on_error=self.errors.append
        )
        self.processes.append(started)
        return started

    def analyse(self, name, **metadata):
        metric = {"name": "errors", "interval": "10s", "provider": {"web": {"url": "http://127.0.0.1/"}}}
        typed = {"apiVersion": ANALYSIS_RUN.api_version, "kind": ANALYSIS_RUN.kind}
        self.store.create(
            "analysisruns", typed | {"metadata": {"name": name, **metadata}, "spec": {"metrics": [metric]}}
        )

    def create(self, names, steps=STEPS):
        for name in names:
            typed = {"apiVersion": ROLLOUT.api_version, "kind": ROLLOUT.kind}
            self.store.create("rollouts", typed | rollout(name, steps=steps, replicas=4))

    def update(self, names):
        for name in names:
            self.store.patch("rollouts", name, {"spec": {"template": pod_template(name, "web:2")}})

    def status(self, name):
        return self.store.get("rollouts", name).get("status", {})

    def seconds_until(self, holds):
        began = self.clock.now
        while not holds():
            assert self.clock.now < began + 120
            self.clock.run(0.05)
        return self.clock.now - began

    def are(self, phase, names):
        def is_there(name):
            generation = self.store.get("rollouts", name)["metadata"]["generation"]
            return (self.status(name).get("phase"), self.status(name).get("observedGeneration")) == (
                phase,
                str(generation),
            )

        return all(map(is_there, names))

    def settle(self, names, phase="Healthy"):
        self.seconds_until(lambda: self.are(phase, names))

    def pause_probe(self):
        self.create(["probe"], [{"setWeight": 50}, {"pause": {}}, {"pause": {}}])
        self.settle(["probe"])
        self.update(["probe"])
        self.settle(["probe"], "Paused")

    def command(self, name):
        """The seconds until it has been carried out."""
        patch, is_done = COMMANDS[name]
        self.store.patch("rollouts", "probe", {"status": patch})
        return self.seconds_until(lambda: is_done(self.status("probe")))

    def record_requests(self):
        """A list that gets the method, the address and the status code of each request from now on."""
        requests, answer = [], self.cluster.server.handle

        def recorded(method, address, *content):
            code, body = answer(method, address, *content)
            requests.append((method, address, code))
            return code, body

        self.cluster.server.handle = recorded
        return requests

    def writes_since(self, version):
        changes = (*self.store.since("rollouts", version), *self.store.since("replicasets", version))
        return sum(change.author.is_controller for change in changes)


@pytest.fixture
def fleet(monkeypatch):
    fleet, usual = Fleet(), process._options
    monkeypatch.setattr(process, "_options", lambda election: replace(usual(election), **DEFAULT_FLAGS))
    fleet.start()
    yield fleet
    process.kill_all(fleet.clock, fleet.processes)
    assert fleet.errors == []


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_does_not_wait_for_a_wave(fleet, command):
    fleet.pause_probe()
    fleet.create(WAVE)
    fleet.settle(WAVE)
    fleet.update(WAVE)
    fleet.clock.run(2)

    assert fleet.command(command) < 0.15
    assert not any(fleet.are("Healthy", [name]) for name in WAVE)


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("after_start", [0, 2])
def test_a_command_does_not_wait_for_a_new_leaders_backlog(fleet, command, after_start):
    fleet.create(WAVE)
    fleet.settle(WAVE)
    fleet.pause_probe()
    fleet.processes[0].kill()
    fleet.update(WAVE)
    fleet.start()
    fleet.clock.run(after_start)

    assert fleet.command(command) < 0.3
    assert not any(fleet.are("Healthy", [name]) for name in WAVE)


@pytest.mark.parametrize("paused", [True, False], ids=["pause", "resume"])
def test_a_manual_pause_or_its_end_does_not_wait_for_a_new_leaders_backlog(fleet, paused):
    fleet.create([*WAVE, "probe"])
    fleet.settle([*WAVE, "probe"])
    fleet.store.patch("rollouts", "probe", {"spec": {"paused": not paused}})
    fleet.clock.run(10)
    fleet.processes[0].kill()
    fleet.update(WAVE)
    fleet.store.patch("rollouts", "probe", {"spec": {"paused": paused}})

    fleet.start()

    assert fleet.seconds_until(lambda: fleet.are("Paused" if paused else "Healthy", ["probe"])) < 0.3


def test_an_abort_does_not_wait_for_a_wave_of_promotions(fleet):
    fleet.create(WAVE, [{"setWeight": 25}, {"pause": {}}, {"setWeight": 50}, {"pause": {}}])
    fleet.settle(WAVE)
    fleet.pause_probe()
    fleet.update(WAVE)
    fleet.settle(WAVE, "Paused")
    for name in WAVE:
        fleet.store.patch("rollouts", name, {"status": {"pauseConditions": None}})
    fleet.clock.run(0.2)

    assert fleet.command("abort") < 0.3


def test_analyses_do_not_use_up_the_budget_of_updates(fleet):
    fleet.create(["web"])
    fleet.settle(["web"])

    def seconds_of_update(image):
        fleet.store.patch("rollouts", "web", {"spec": {"template": pod_template("web", image)}})
        return fleet.seconds_until(lambda: fleet.are("Healthy", ["web"]))

    alone = seconds_of_update("web:2")
    for number in range(500):
        fleet.analyse(f"run-{number}")
    fleet.clock.run(3)

    assert seconds_of_update("web:3") == pytest.approx(alone, abs=0.5)


def test_a_leader_that_returns_has_forgotten_a_refused_run_that_was_deleted_meanwhile(fleet):
    election, denial = Election(15, 10, 2), SimulatedResponse(403, {"kind": "Status", "code": 403, "message": "denied"})
    fleet.processes[0].kill()
    transport = fleet.start(election).transport
    fleet.create(["web"])
    fleet.settle(["web"])
    transport.interceptor = lambda _transport, asked, deliver: denial if asked.plural == "analysisruns" else deliver(0)
    uid = fleet.store.get("rollouts", "web")["metadata"]["uid"]
    owner = {"apiVersion": ROLLOUT.api_version, "kind": ROLLOUT.kind, "name": "web", "uid": uid, "controller": True}
    fleet.analyse("refused", ownerReferences=[owner])
    fleet.seconds_until(lambda: "denied" in fleet.status("web").get("message", ""))

    transport.is_disconnected, transport.interceptor = True, None
    fleet.clock.run(30)
    fleet.store.delete("analysisruns", "refused")
    other = fleet.start(election)
    fleet.clock.run(30)
    transport.is_disconnected = False
    transport.break_watches()
    fleet.clock.run(30)
    other.terminate()
    fleet.clock.run(30)

    assert not fleet.status("web").get("message")


def test_a_new_leader_does_not_have_the_namespace_searched_for_each_rollout(fleet):
    fleet.create(WAVE)
    fleet.settle(WAVE)
    fleet.processes[0].kill()
    fleet.start()
    fleet.clock.run(5)
    requests = fleet.record_requests()

    for some in (WAVE[:1], WAVE[1:]):
        fleet.update(some)
        fleet.settle(some)

    searches = [asked for method, asked, _ in requests if (method, asked.plural, asked.name) == SEARCH]
    assert len(searches) == 1


def test_a_new_leader_whose_cache_lags_knows_what_the_last_one_did_for_every_rollout(fleet):
    election = Election(15, 10, 2)
    fleet.processes[0].kill()
    leader = fleet.start(election)
    fleet.create(WAVE, [{"setWeight": 25}, {"pause": {}}, {"setWeight": 50}, {"pause": {}}])
    fleet.settle(WAVE)
    standby = fleet.start(election)
    fleet.clock.run(1)
    standby.transport.lags["replicasets"] = 40
    fleet.update(WAVE)
    fleet.settle(WAVE, "Paused")
    leader.terminate()
    requests = fleet.record_requests()

    for name in WAVE:
        fleet.store.patch("rollouts", name, {"status": {"pauseConditions": None}})
    fleet.seconds_until(lambda: all(fleet.status(name)["currentStepIndex"] == 3 for name in WAVE))

    assert [asked for _, asked, code in requests if asked.plural == "replicasets" and code == 409] == []


def test_a_rollout_from_another_instance_gets_no_traffic_for_pods_that_a_lagging_cache_still_shows(fleet, monkeypatch):
    store, usual, handed_over = fleet.store, process._options, {"metadata": {"labels": {INSTANCE_LABEL: "other"}}}
    service = {"metadata": {"name": "active"}, "spec": {"selector": {"app": "web"}, "ports": [{"port": 80}]}}
    store.create("services", {"apiVersion": "v1", "kind": "Service"} | service)
    web = {"apiVersion": ROLLOUT.api_version, "kind": ROLLOUT.kind} | rollout("web", replicas=4)
    blue_green = {"activeService": "active", "autoPromotionEnabled": False, "abortScaleDownDelaySeconds": 1}
    web["spec"]["strategy"] = {"blueGreen": blue_green}
    store.create("rollouts", web)
    fleet.create(["first"])
    fleet.settle(["web", "first"])
    store.patch("rollouts", "first", handed_over)
    monkeypatch.setattr(process, "_options", lambda election: replace(usual(election), instance_id="other"))
    other = fleet.start()
    fleet.update(["first", "web"])
    fleet.settle(["first"])
    fleet.settle(["web"], "Paused")
    other.transport.lags["replicasets"], fleet.pod_seconds = 10, 5
    store.patch("rollouts", "web", {"status": {"abort": True}})
    fleet.clock.run(3)
    new = fleet.status("web")["currentPodHash"]
    assert store.get("replicasets", f"web-{new}")["spec"]["replicas"] == 0

    store.patch("rollouts", "web", handed_over)
    store.patch("rollouts", "web", {"status": {"abort": False, "promoteFull": True}})
    fleet.seconds_until(lambda: store.get("services", "active")["spec"]["selector"][HASH_LABEL] == new)

    assert store.get("replicasets", f"web-{new}")["status"].get("availableReplicas") == 4


def test_a_write_whose_answer_was_lost_is_not_made_again_while_the_cache_lags(fleet):
    fleet.create(["first", "web"])
    fleet.settle(["first", "web"])
    fleet.processes[0].kill()
    transport = fleet.start().transport
    fleet.update(["first"])
    fleet.settle(["first"])

    def lose_one_answer(_transport, asked, deliver):
        answer = deliver(0)
        if asked.plural != "replicasets":
            return answer
        transport.interceptor = None
        return None

    transport.lags["replicasets"], transport.interceptor = 5, lose_one_answer
    requests = fleet.record_requests()
    fleet.update(["web"])
    fleet.settle(["web"])

    assert [code for method, asked, code in requests if (method, asked.plural) == ("POST", "replicasets")] == [201]


def test_a_wave_writes_the_status_only_for_its_decisions(fleet):
    fleet.create(WAVE)
    fleet.settle(WAVE)
    version = fleet.store.version

    fleet.update(WAVE)
    fleet.settle(WAVE)

    # An annotation, a ReplicaSet, eight sizes, and a status for the start, each step and the end.
    assert 15 <= fleet.writes_since(version) / len(WAVE) < 15.2


def test_a_first_deploy_takes_four_writes(fleet):
    fleet.create(["web"])
    fleet.pod_seconds = 0.1
    fleet.settle(["web"])

    assert fleet.writes_since(0) == 4


@pytest.mark.parametrize(("names", "within"), [(WAVE[:1], 0.75), (WAVE, 6)], ids=["alone", "in a wave"])
def test_counts_are_stored_even_if_no_decision_follows(fleet, names, within):
    fleet.create(names)
    fleet.settle(names)
    fleet.pod_seconds = 1000
    fleet.update(names)
    sizes = [1] * len(names) + [3] * len(names)
    fleet.seconds_until(lambda: sorted(rs["spec"]["replicas"] for rs in fleet.store.all("replicasets")) == sizes)

    def are_counted():
        return all(
            (fleet.status(name).get("updatedReplicas"), fleet.status(name)["availableReplicas"]) == (1, 3)
            for name in names
        )

    assert fleet.seconds_until(are_counted) < within


def test_pods_that_come_in_quick_succession_are_planned_for_together(fleet, monkeypatch):
    canary, stuck = paused_replica_sets(fleet, "currentPodHash")
    counts = ("replicas", "readyReplicas", "availableReplicas")
    fleet.store.patch("replicasets", stuck, {"status": {"replicas": 3}})
    fleet.store.patch("replicasets", canary, {"status": dict.fromkeys(counts, 0)})
    fleet.clock.run(5)
    plans, plan = [], reconciler.plan_rollout
    monkeypatch.setattr(reconciler, "plan_rollout", lambda *arguments: plans.append(0) or plan(*arguments))
    for count, pods in product(counts, (1, 2)):
        fleet.store.patch("replicasets", canary, {"status": {count: pods}})
        fleet.clock.run(0.03)
    fleet.clock.run(1)

    assert fleet.status("probe")["availableReplicas"] == 4
    assert len(plans) <= 2


ONE_READY, TWO_READY = {"readyReplicas": 1, "availableReplicas": 1}, {"readyReplicas": 2, "availableReplicas": 2}
NONE_AVAILABLE = {"readyReplicas": 2, "availableReplicas": 0}


@pytest.mark.parametrize(
    ("role", "before", "after", "within"),
    [
        pytest.param("currentPodHash", ONE_READY, TWO_READY, 0.5, id="the canary gains a pod: soon"),
        pytest.param("stableRS", ONE_READY, TWO_READY, 0.1, id="stable gains a pod: at once"),
        pytest.param("currentPodHash", TWO_READY, ONE_READY, 0.1, id="a pod is lost: at once"),
        pytest.param("currentPodHash", NONE_AVAILABLE, {"readyReplicas": 1}, 0.1, id="a new pod is lost: at once"),
    ],
)
def test_a_replica_set_that_is_never_resized_hides_no_change_to_another(fleet, role, before, after, within):
    changed, stuck = paused_replica_sets(fleet, role)
    fleet.store.patch("replicasets", stuck, {"status": {"replicas": 3}})
    fleet.store.patch("replicasets", changed, {"status": before})
    fleet.clock.run(5)
    assert fleet.status("probe")["readyReplicas"] == 2 + before["readyReplicas"]
    fleet.store.patch("replicasets", changed, {"status": after})

    assert fleet.seconds_until(lambda: fleet.status("probe")["readyReplicas"] == 2 + after["readyReplicas"]) < within


def test_a_resize_by_someone_else_is_undone_at_once(fleet):
    canary, _ = paused_replica_sets(fleet, "currentPodHash")
    fleet.store.patch("replicasets", canary, {"spec": {"replicas": 40}})

    assert fleet.seconds_until(lambda: fleet.store.get("replicasets", canary)["spec"]["replicas"] == 2) < 0.1


def paused_replica_sets(fleet, role):
    """The names of a paused update's ReplicaSets, that of `role` first. Kubernetes no longer acts on them."""
    fleet.pause_probe()
    fleet.clock.run(5)
    fleet.reaction_seconds = 1000
    names = [rs["metadata"]["name"] for rs in fleet.store.all("replicasets")]
    return sorted(names, key=lambda name: not name.endswith(fleet.status("probe")[role]))
