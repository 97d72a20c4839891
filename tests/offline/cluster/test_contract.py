"""All that the cluster in memory claims of Kubernetes. Each test runs on it, and on a real control plane."""

import asyncio
import json
from contextlib import aclosing

import pytest

from rollwise.api.kinds import (
    ANALYSIS_RUN,
    CONTROLLER_REVISION,
    JOB,
    POD,
    REPLICA_SET,
    ROLLOUT,
    SERVICE,
    STATEFUL_SET,
    Kind,
)
from rollwise.kube.client import Client
from rollwise.kube.errors import ApiError
from rollwise.offline.clock import Clock, VirtualLoop
from rollwise.offline.cluster import Cluster
from rollwise.offline.cluster.controllers import JobController
from rollwise.offline.cluster.objects import image_of
from rollwise.offline.transport import SimulatedTransport
from tests.support import manifests
from tests.support.cluster import DISRUPTION_BUDGET, LEASE, RESOURCE_QUOTA, Kube, until
from tests.support.stateful_sets import SetApp, stateful_set

RUN = {"metadata": {"name": "web"}, "spec": {"metrics": [{"name": "up", "provider": {"web": {"url": "http://up"}}}]}}
SERVICE_BODY = {"metadata": {"name": "web"}, "spec": {"selector": {"app": "web"}, "ports": [{"port": 80}]}}
LEASE_BODY = {"metadata": {"name": "web"}, "spec": {"holderIdentity": "one"}}
BODIES = {
    ROLLOUT: manifests.rollout(),
    ANALYSIS_RUN: RUN,
    REPLICA_SET: manifests.workload(replicas=0),
    SERVICE: SERVICE_BODY,
    LEASE: LEASE_BODY,
}


class Subject(Kube):
    def replace(self, kind, body):
        return self._decoded(self._client.replace(kind, self.namespace, body["metadata"]["name"], body))

    def delete_if(self, kind, name, **preconditions):
        self._loop.run(self._client.delete(kind, self.namespace, name, **preconditions))

    def evict(self, name, uid, **options):
        body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        body |= {"deleteOptions": {"preconditions": {"uid": uid}} | options}
        self._loop.run(self._client.create(POD, self.namespace, body, name=name, subresource="eviction"))

    def version(self, kind):
        return self._loop.run(self._client.list(kind, self.namespace, bytes)).resource_version

    def events(self, kind, version, count, **selectors):
        async def first():
            found = []
            async with aclosing(self._client.watch(kind, self.namespace, version, **selectors)) as events:
                async for event in events:
                    if event.type != "BOOKMARK":
                        found.append((event.type, json.loads(bytes(event.object))))
                    if len(found) == count:
                        break
            return found

        return self._loop.run(first())


class Real(Subject):
    def until(self, check):
        return until(check, "the cluster's controllers")

    def limit_pods(self, count):
        self.create(RESOURCE_QUOTA, {"metadata": {"name": "pods"}, "spec": {"hard": {"pods": count}}})
        self.until(lambda: self.get(RESOURCE_QUOTA, "pods").get("status", {}).get("used"))

    def orphan(self, kind, name):
        self.raw(
            "DELETE", f"/apis/apps/v1/namespaces/{self.namespace}/{kind.plural}/{name}", {"propagationPolicy": "Orphan"}
        )
        self.until(lambda: self.get(kind, name) is None)

    def await_budget(self):
        self.until(lambda: self.get(DISRUPTION_BUDGET, "db")["status"].get("currentHealthy"))

    def run_job(self, phase):
        """Ends the pod of a Job whose image cannot be pulled, which the kubelet leaves waiting."""
        [pod] = self.until(lambda: [pod for pod in self.list(POD) if "ErrImagePull" in str(pod["status"])])
        self.patch(POD, pod["metadata"]["name"], {"status": {"phase": phase}}, "status")

    def keep_terminating(self, name, *, keeps):
        """The sandbox's pods run nothing, so they stop at once."""
        self.patch(POD, name, {"metadata": {"finalizers": ["example.com/stopping"] if keeps else None}})

    def expired_version(self):
        return "1"  # The watch cache begins at the version at which the server started.


class InMemory(Subject):
    def __init__(self):
        self._clock = Clock()
        self._cluster = Cluster(self._clock, lambda: 0.01, lambda: 0.1, termination_seconds=2)
        self._cluster.kubelet.start_only(lambda pod: "broken" not in image_of(pod))
        JobController(self._cluster.store, self._clock, 1, lambda _: self._job_phase == "Succeeded")
        self.process = VirtualLoop(self._clock)
        super().__init__(self, Client(SimulatedTransport("test", self._cluster, lambda _: 0.001)), "default")

    def run(self, request):
        task = self.process.create_task(request)
        task.add_done_callback(lambda _: self._clock.interrupt())
        self._clock.run(60)
        return task.result()

    def until(self, check):
        for _ in range(100):
            if value := check():
                return value
            self.run(asyncio.sleep(0.1))
        raise AssertionError("waited in vain for the cluster's controllers")

    def limit_pods(self, count):
        self._cluster.replica_sets.set_quota(count)

    def orphan(self, kind, name):
        for plural in ("pods", "controllerrevisions"):
            for child in list(self._cluster.store.all(plural)):
                self._cluster.store.patch(plural, child["metadata"]["name"], {"metadata": {"ownerReferences": None}})
        self.delete(kind, name)

    def await_budget(self):
        """Its budgets are in force at once."""

    def run_job(self, phase):
        self._job_phase = phase

    def keep_terminating(self, name, *, keeps):
        """Its pods take two seconds to stop."""

    def expired_version(self):
        self._cluster.versions.compacted = self._cluster.store.version
        return "1"


@pytest.fixture(params=["in memory", "real"])
def cluster(request):
    if request.param == "real":
        kube = request.getfixturevalue("kube")
        yield Real(kube._loop, kube._client, kube.namespace)
    else:
        subject = InMemory()
        yield subject
        subject.process.close()


every_kind = pytest.mark.parametrize("kind", BODIES, ids=lambda kind: kind.kind)


def error_of(request):
    with pytest.raises(ApiError) as raised:
        request()
    return raised.value.code, raised.value.reason


def version(obj):
    return int(obj["metadata"]["resourceVersion"])


def label(value):
    return {"metadata": {"labels": {"colour": value}}}


def counts(cluster):
    status = cluster.get(REPLICA_SET, "web").get("status", {})
    return tuple(status.get(name, 0) for name in ("replicas", "readyReplicas", "availableReplicas"))


@every_kind
def test_a_name_is_taken_once_and_a_namesake_has_another_uid(cluster, kind):
    first = cluster.create(kind, BODIES[kind])
    assert error_of(lambda: cluster.create(kind, BODIES[kind])) == (409, "AlreadyExists")
    cluster.delete(kind, "web")
    assert error_of(lambda: cluster.patch(kind, "web", label("red"))) == (404, "NotFound")
    second = cluster.create(kind, BODIES[kind])
    assert second["metadata"]["uid"] != first["metadata"]["uid"]
    assert version(second) > version(first)
    assert second["metadata"]["creationTimestamp"] >= first["metadata"]["creationTimestamp"]


@every_kind
def test_a_write_from_an_old_version_is_a_conflict(cluster, kind):
    old = cluster.create(kind, BODIES[kind])
    cluster.patch(kind, "web", label("red"))
    seen = old["metadata"]["resourceVersion"]
    patch = {"metadata": {"resourceVersion": seen, "labels": {"colour": "blue"}}}
    assert error_of(lambda: cluster.patch(kind, "web", patch)) == (409, "Conflict")
    assert error_of(lambda: cluster.replace(kind, old)) == (409, "Conflict")
    assert error_of(lambda: cluster.delete_if(kind, "web", resource_version=seen)) == (409, "Conflict")
    assert error_of(lambda: cluster.delete_if(kind, "web", uid="another")) == (409, "Conflict")
    assert cluster.get(kind, "web")["metadata"]["labels"]["colour"] == "red"


@pytest.mark.parametrize("kind", [ROLLOUT, ANALYSIS_RUN, SERVICE], ids=lambda kind: kind.kind)
def test_a_write_that_changes_nothing_makes_no_version(cluster, kind):
    cluster.create(kind, BODIES[kind])
    red = cluster.patch(kind, "web", label("red"))
    assert version(cluster.patch(kind, "web", label("red"))) == version(red)
    assert "labels" not in cluster.patch(kind, "web", label(None))["metadata"]


def test_a_rollouts_status_and_spec_are_written_apart_and_only_the_spec_makes_a_generation(cluster):
    assert "status" not in cluster.create(ROLLOUT, manifests.rollout() | {"status": {"abort": True}})
    both = {"spec": {"replicas": 7}, "status": {"abort": True}}

    def state(obj):
        return obj["spec"]["replicas"], obj.get("status"), obj["metadata"]["generation"]

    assert state(cluster.patch(ROLLOUT, "web", both, "status")) == (2, {"abort": True}, 1)
    assert state(cluster.patch(ROLLOUT, "web", label("red"))) == (2, {"abort": True}, 1)
    assert state(cluster.patch(ROLLOUT, "web", both | {"status": {"abort": False}})) == (7, {"abort": True}, 2)


def test_a_runs_status_is_written_with_the_rest(cluster):
    cluster.create(ANALYSIS_RUN, RUN)
    run = cluster.patch(ANALYSIS_RUN, "web", {"status": {"phase": "Running"}})
    assert (run["status"], run["metadata"]["generation"]) == ({"phase": "Running"}, 2)


def test_a_json_patch_is_applied_whole_or_not_at_all(cluster):
    cluster.create(REPLICA_SET, manifests.workload(replicas=0))
    note = {"op": "add", "path": "/metadata/annotations", "value": {"a/b": "c"}}
    scale = {"op": "add", "path": "/spec/replicas", "value": 1}

    def at_generation(number, *operations):
        test = {"op": "test", "path": "/metadata/generation", "value": number}
        return cluster.patch(REPLICA_SET, "web", [*operations, test])

    assert at_generation(1, note)["metadata"]["generation"] == 1
    assert error_of(lambda: at_generation(5, scale))[0] == 422
    assert error_of(lambda: at_generation(1, {"op": "remove", "path": "/metadata/annotations/other"}))[0] == 422
    scaled = at_generation(1, scale, {"op": "remove", "path": "/metadata/annotations/a~1b"})
    assert (scaled["metadata"]["generation"], scaled["metadata"].get("annotations")) == (2, None)


def test_a_json_patch_can_test_that_an_annotation_is_absent(cluster):
    cluster.create(REPLICA_SET, manifests.workload(replicas=0))
    cluster.patch(REPLICA_SET, "web", [{"op": "add", "path": "/metadata/annotations", "value": {"other": "x"}}])
    path = "/metadata/annotations/a~1b"
    patch = [{"op": "test", "path": path, "value": None}, {"op": "add", "path": path, "value": "c"}]

    assert cluster.patch(REPLICA_SET, "web", patch)["metadata"]["annotations"]["a/b"] == "c"
    assert error_of(lambda: cluster.patch(REPLICA_SET, "web", patch))[0] == 422


def test_a_kind_without_a_crd_is_not_found(cluster):
    assert error_of(lambda: cluster.list(Kind("example.com/v1", "Widget", "widgets")))[0] == 404


def test_a_list_is_sorted_by_name_and_selects_by_label(cluster):
    for name, labels in (("c", {"colour": "red"}), ("a", {"colour": "blue"}), ("b", {})):
        cluster.create(ROLLOUT, manifests.rollout() | {"metadata": {"name": name, "labels": labels}})
    selectors = ("", "colour", "!colour", "colour=red", "colour,colour=blue")
    found = ["".join(rollout["metadata"]["name"] for rollout in cluster.list(ROLLOUT, labels)) for labels in selectors]
    assert found == ["abc", "ac", "b", "c", "a"]


def test_a_watch_replays_all_since_its_version_and_leaving_the_selector_is_a_deletion(cluster):
    since = cluster.version(ROLLOUT)
    cluster.create(ROLLOUT, manifests.rollout())
    written = [cluster.patch(ROLLOUT, "web", label(colour)) for colour in ("red", "blue", None, "red")]
    cluster.delete(ROLLOUT, "web")

    events = cluster.events(ROLLOUT, since, 5, labels="colour")

    assert [type for type, _ in events] == ["ADDED", "MODIFIED", "DELETED", "ADDED", "DELETED"]
    assert [version(obj) for _, obj in events[:4]] == list(map(version, written))
    assert version(events[4][1]) > version(written[-1])


def test_a_watch_without_a_version_begins_with_what_exists(cluster):
    for name in ("other", "web"):
        cluster.create(LEASE, LEASE_BODY | {"metadata": {"name": name}})
    [(type, lease)] = cluster.events(LEASE, "", 1, fields="metadata.name=web")
    assert (type, lease["metadata"]["name"]) == ("ADDED", "web")


def test_a_watch_from_a_forgotten_version_has_expired(cluster):
    cluster.create(ROLLOUT, manifests.rollout())
    assert error_of(lambda: cluster.events(ROLLOUT, cluster.expired_version(), 1)) == (410, "Expired")


def test_a_replica_set_makes_pods_of_its_template_and_counts_them(cluster):
    rs = cluster.create(REPLICA_SET, manifests.workload(replicas=3, minReadySeconds=1))
    cluster.until(lambda: counts(cluster) == (3, 3, 3))
    assert cluster.get(REPLICA_SET, "web")["status"]["observedGeneration"] == 1
    owners = [pod["metadata"]["ownerReferences"][0] for pod in cluster.list(POD, "app=web")]
    assert [(owner["uid"], owner["controller"]) for owner in owners] == [(rs["metadata"]["uid"], True)] * 3


def test_a_pod_is_ready_but_not_available_until_min_ready_seconds_are_over(cluster):
    cluster.create(REPLICA_SET, manifests.workload(replicas=1, minReadySeconds=3600))
    assert cluster.until(lambda: counts(cluster)[1] and counts(cluster)) == (1, 1, 0)


def test_a_replica_set_gives_up_pods_that_are_not_ready_first(cluster):
    cluster.create(REPLICA_SET, manifests.workload(image="broken", replicas=1))
    cluster.until(lambda: counts(cluster) == (1, 0, 0))
    cluster.patch(REPLICA_SET, "web", {"spec": {"replicas": 2, "template": manifests.pod_template()}})
    cluster.until(lambda: counts(cluster) == (2, 1, 1))
    cluster.patch(REPLICA_SET, "web", {"spec": {"replicas": 1}})
    assert cluster.until(lambda: counts(cluster)[0] == 1 and counts(cluster)) == (1, 1, 1)


def test_an_evicted_pod_is_replaced(cluster):
    cluster.create(REPLICA_SET, manifests.workload(replicas=1))
    cluster.until(lambda: counts(cluster) == (1, 1, 1))
    [first] = (pod["metadata"] for pod in cluster.list(POD))
    assert error_of(lambda: cluster.evict(first["name"], "another"))[0] == 409
    cluster.evict(first["name"], first["uid"])
    cluster.until(lambda: [pod["metadata"]["name"] == first["name"] for pod in cluster.list(POD)] == [False])


def test_a_terminating_pod_is_listed_but_its_replica_set_neither_counts_it_nor_waits_for_it(cluster):
    cluster.create(REPLICA_SET, manifests.workload(replicas=1))
    cluster.until(lambda: counts(cluster) == (1, 1, 1))
    [first] = (pod["metadata"] for pod in cluster.list(POD))
    cluster.keep_terminating(first["name"], keeps=True)
    cluster.evict(first["name"], first["uid"])
    cluster.until(lambda: len(cluster.list(POD)) == 2 and counts(cluster) == (1, 1, 1))
    assert "deletionTimestamp" in cluster.get(POD, first["name"])["metadata"]
    cluster.keep_terminating(first["name"], keeps=False)
    cluster.until(lambda: len(cluster.list(POD)) == 1)


def test_a_replica_set_that_is_deleted_in_the_foreground_makes_no_pods_and_stays_until_its_own_have_gone(cluster):
    cluster.create(REPLICA_SET, manifests.workload(replicas=1))
    cluster.until(lambda: counts(cluster) == (1, 1, 1))
    [name] = (pod["metadata"]["name"] for pod in cluster.list(POD))
    cluster.keep_terminating(name, keeps=True)
    cluster.delete_if(REPLICA_SET, "web", foreground=True)
    cluster.until(lambda: counts(cluster) == (0, 0, 0))
    metadata = cluster.get(REPLICA_SET, "web")["metadata"]
    assert ("deletionTimestamp" in metadata, metadata["finalizers"]) == (True, ["foregroundDeletion"])
    assert ["deletionTimestamp" in pod["metadata"] for pod in cluster.list(POD)] == [True]
    cluster.keep_terminating(name, keeps=False)
    cluster.until(lambda: not cluster.list(REPLICA_SET) and not cluster.list(POD))


def test_a_full_quota_is_a_condition_of_the_replica_set_until_it_has_its_pods(cluster):
    cluster.limit_pods(1)
    cluster.create(REPLICA_SET, manifests.workload(replicas=2))

    def conditions():
        return cluster.get(REPLICA_SET, "web").get("status", {}).get("conditions")

    [failure] = cluster.until(lambda: counts(cluster) == (1, 1, 1) and conditions())
    assert (failure["type"], failure["status"], failure["reason"]) == ("ReplicaFailure", "True", "FailedCreate")
    assert "exceeded quota" in failure["message"]
    cluster.patch(REPLICA_SET, "web", {"spec": {"replicas": 1}})
    cluster.until(lambda: not conditions())


@pytest.mark.parametrize("owner_goes_first", [False, True])
def test_an_object_goes_after_its_owner_and_takes_its_own_dependents_along(cluster, owner_goes_first):
    owner = cluster.create(ROLLOUT, manifests.rollout())
    if owner_goes_first:
        cluster.delete(ROLLOUT, "web")
    metadata = {"name": "web", "ownerReferences": manifests.owned_by(owner)}
    cluster.create(REPLICA_SET, manifests.workload() | {"metadata": metadata})
    if not owner_goes_first:
        cluster.until(lambda: counts(cluster) == (2, 2, 2))
        cluster.delete(ROLLOUT, "web")
    cluster.until(lambda: not cluster.list(REPLICA_SET) and not cluster.list(POD))


@pytest.mark.parametrize(("phase", "ending"), [("Succeeded", "Complete"), ("Failed", "Failed")])
def test_a_job_ends_with_a_condition(cluster, phase, ending):
    template = manifests.pod_template(image="broken")  # The kubelet leaves its pod alone.
    template["spec"]["restartPolicy"] = "Never"
    cluster.create(JOB, {"metadata": {"name": "web"}, "spec": {"backoffLimit": 0, "template": template}})
    cluster.run_job(phase)

    def ended():
        conditions = cluster.get(JOB, "web").get("status", {}).get("conditions", ())
        return {condition["type"] for condition in conditions if condition["status"] == "True"} & {"Complete", "Failed"}

    assert cluster.until(ended) == {ending}


def partition(number):
    return {"updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"partition": number}}}


class Database(SetApp):
    """A StatefulSet without a Rollout. Each method returns once its controller has acted, and its pods are as given."""

    def __init__(self, cluster, pods, **spec):
        super().__init__(cluster)
        cluster.create(STATEFUL_SET, stateful_set(**{"replicas": len(pods.split())} | spec))
        self.reach(pods)

    def change(self, pods, image=None, **spec):
        self.edit_set(**spec, **({"template": manifests.pod_template("db", image)} if image else {}))
        self.reach(pods)

    def replace_pod(self, name, pods):
        uid = self.kube.get(POD, name)["metadata"]["uid"]
        self.kube.delete(POD, name)
        self.kube.until(lambda: uid not in self.uids())
        self.reach(pods)

    def reach(self, pods):
        def is_counted():
            stored = self.set()
            counts = tuple(
                stored.get("status", {}).get(key, 0) for key in ("observedGeneration", "replicas", "readyReplicas")
            )
            return counts == (stored["metadata"]["generation"], len(pods.split()), len(pods.split()) - pods.count("?"))

        self.kube.until(lambda: is_counted() and self.sizes() == pods)

    def has_one_revision(self):
        status = self.set()["status"]
        return status["currentRevision"] == status["updateRevision"]

    def numbers(self):
        return {image_of(each["data"]): each["revision"] for each in self.kube.list(CONTROLLER_REVISION)}


def test_a_partition_counts_from_the_first_ordinal_and_decides_from_which_revision_a_pod_comes_back(cluster):
    db = Database(cluster, "1 1", ordinals={"start": 7})
    db.change("1 2", "db:2", **partition(1))
    assert [pod["metadata"]["name"] for pod in db.pods()] == ["db-7", "db-8"]
    db.change("1 2", **partition(1_000_000))
    db.replace_pod("db-8", "1 1")
    db.change("1 1 2", replicas=3, **partition(2))
    assert not db.has_one_revision()


def test_the_update_revision_becomes_current_once_all_pods_have_it_or_there_are_none(cluster):
    db = Database(cluster, "1")
    db.change("2", "db:2")
    assert db.has_one_revision()
    db.change("2", "db:3", **partition(1))
    assert not db.has_one_revision()
    db.change("", replicas=0)
    assert db.has_one_revision()


@pytest.mark.parametrize(("policy", "after"), [("OrderedReady", "1 2?"), ("Parallel", "1 1")])
def test_only_under_parallel_does_a_revert_replace_a_pod_that_never_got_ready(cluster, policy, after):
    db = Database(cluster, "1 1", podManagementPolicy=policy)
    db.change("1 2?", "broken:2")
    db.change(after, "db:1")


def test_under_parallel_a_ready_pod_is_replaced_while_a_lower_one_is_down(cluster):
    db = Database(cluster, "1? 1?", image="broken:1", podManagementPolicy="Parallel", **partition(1))
    db.change("1? 2", "db:2")
    db.change("1? 3", "db:3")


def test_a_revision_that_returns_gets_the_next_number_and_unused_ones_go(cluster):
    db = Database(cluster, "1", revisionHistoryLimit=1, **partition(1))
    for image in ("db:2", "db:3", "db:4", "db:1"):
        db.change("1", image)
    cluster.until(lambda: db.numbers() == {"db:4": 4, "db:1": 5})


def test_a_stateful_sets_pod_is_not_available_and_the_next_is_not_created_until_min_ready_seconds_are_over(cluster):
    db = Database(cluster, "1", replicas=2, minReadySeconds=3600)
    assert db.set()["status"]["availableReplicas"] == 0


def test_a_set_that_is_created_over_orphans_adopts_them_and_takes_its_template_for_current(cluster):
    db = Database(cluster, "1", **partition(1))
    db.change("1", "db:2")
    pods = db.uids()
    cluster.orphan(STATEFUL_SET, "db")

    db = Database(cluster, "1", image="db:2", **partition(1))

    assert (db.uids(), db.has_one_revision(), db.numbers()) == (pods, True, {"db:1": 1, "db:2": 2})


def test_a_dry_run_of_an_eviction_meets_the_budget_and_evicts_nothing(cluster):
    db = Database(cluster, "1")
    [uid] = db.uids()
    cluster.evict("db-0", uid, dryRun=["All"])
    budget = {"minAvailable": 1, "selector": {"matchLabels": {"app": "db"}}}
    cluster.create(DISRUPTION_BUDGET, {"metadata": {"name": "db"}, "spec": budget})
    cluster.await_budget()

    assert error_of(lambda: cluster.evict("db-0", uid, dryRun=["All"]))[0] == 429
    assert error_of(lambda: cluster.evict("db-0", uid))[0] == 429
    assert (db.uids(), db.sizes()) == ([uid], "1")
