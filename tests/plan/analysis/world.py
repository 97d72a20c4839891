"""One AnalysisRun in memory: an API server, Jobs, providers and a clock around the real planner and reconcile loop."""

import json
from collections import Counter
from datetime import UTC, datetime, timedelta

import msgspec
from msgspec import structs

from rollwise.api import kinds
from rollwise.api.analysis import Measurement, decode_analysis_run
from rollwise.api.core import decode_job, decode_job_pod
from rollwise.plan.analysis.phases import FINAL
from rollwise.plan.analysis.planner import plan_run
from rollwise.plan.analysis.snapshot import READ_SECRETS, WATCH_JOBS, JobLocation, MeasurementResult, Snapshot
from rollwise.plan.writes import Verb, merged
from tests.plan.loop import Crash, InMemoryLoop

START = datetime(2030, 1, 1, tzinfo=UTC)
UID = "0a1b2c3d-0000-4000-8000-0123456789ab"
PHASES = {"S": "Successful", "F": "Failed", "I": "Inconclusive", "E": "Error"}


def web(name="web", **fields):
    return {"name": name, "provider": {"web": {"url": "http://metrics.test"}}} | fields


def job(name="job", image="tests", **fields):
    pod = {"spec": {"restartPolicy": "Never", "containers": [{"name": "test", "image": image}]}}
    return {"name": name, "provider": {"job": {"spec": {"template": pod}}}} | fields


class RunWorld:
    """An AnalysisRun with these metrics, and everything that it meets.

    `answers` gives each metric's measurements as the first letters of their phases, the last one for ever. `takes`
    gives the seconds that each metric's measurement takes.
    """

    def __init__(self, *metrics, answers=None, takes=None, **spec):
        metadata = {"namespace": "shop", "name": "run", "uid": UID}
        self.stored = {"metadata": metadata, "spec": {"metrics": list(metrics)} | spec}
        self.answers, self.takes = answers or {}, takes or {}
        self.now = START
        self.jobs, self.pods, self.created, self.events, self.requests = {}, [], Counter(), [], []
        self.calls, self.results, self.refusals, self.secrets = {}, {}, {}, {}
        self.job_location, self.sees_jobs, self.status_writes = JobLocation(), True, 0
        self.before_write = lambda write: None
        self._job_ends = {}
        self._loop = InMemoryLoop(
            lambda: self.now, lambda refusals: self.stored and self.plan(refusals), self._send, self._follow
        )

    @property
    def status(self):
        return self.stored.get("status", {})

    @property
    def verdict(self):
        return self.status["phase"], self.status.get("message", "")

    @property
    def elapsed(self):
        return (self.now - START).total_seconds()

    def result(self, name):
        return next(result for result in self.status["metricResults"] if result["name"] == name)

    def times(self, name):
        """Returns the seconds from the start at which each kept measurement began."""
        began = (datetime.fromisoformat(entry["startedAt"]) for entry in self.result(name)["measurements"])
        return [(time - START).total_seconds() for time in began]

    def edit(self, **spec):
        self.stored["spec"] |= spec

    def restart(self):
        """Loses the calls under way, as a restart of the controller does."""
        self.calls, self.results = {}, {}

    def plan(self, refused_writes=()):
        unreadable = {key: refusal for key, refusal in self.refusals.items() if key in (READ_SECRETS, WATCH_JOBS)}
        in_force = {key: refusal for key, refusal in dict(refused_writes).items() if not refusal.retry_due}
        snapshot = Snapshot(
            decode_analysis_run(json.dumps(self.stored).encode()),
            measuring=set(self.calls),
            results=dict(self.results),
            jobs=[decode_job(json.dumps(obj).encode()) for obj in self.jobs.values()] if self.sees_jobs else None,
            pods=[decode_job_pod(json.dumps(pod).encode()) for pod in self.pods],
            job_location=self.job_location,
            refusals=unreadable | in_force,
        )
        plan = plan_run(snapshot, self.now)
        return plan_run(structs.replace(snapshot, secrets=self.secrets), self.now) if plan.wants_secrets else plan

    def settle(self):
        """Plan and write until nothing changes without time passing. Returns the last plan."""
        for _ in range(50):
            self._deliver()
            requested = len(self.requests)
            try:
                self._loop.reconcile()
            except Crash:
                self.restart()
                continue
            plan = self._loop.last_plan
            if self.stored is None or len(self.requests) == requested:
                return plan
        raise AssertionError(f"the plans never settle: {plan}")

    def run(self, seconds=600):
        """Runs until the run ends, or for so long. Time passes only to a wait of the plan's, or to an answer."""
        end = self.now + timedelta(seconds=seconds)
        while (plan := self.settle()) and self.status["phase"] not in FINAL and self.now < end:
            answers = (self._answer_time(key.metric, at) for key, at in self.calls.items())
            job_ends = (at for name, (at, _) in self._job_ends.items() if name in self.jobs)
            self.now = min(time for time in (plan.wake_at, *answers, *job_ends, end) if time and time > self.now)
        return self

    def _answer_time(self, metric, asked_at):
        return asked_at + timedelta(seconds=self.takes.get(metric, 0))

    def _answer(self, metric, number):
        letters = self.answers.get(metric, "S")
        return PHASES[letters[min(number, len(letters)) - 1]]

    def _deliver(self):
        for key, at in self.calls.items():
            if key not in self.results and self._answer_time(key.metric, at) <= self.now:
                phase = self._answer(key.metric, key.number)
                message = "no answer" if phase == "Error" else ""
                self.results[key] = MeasurementResult(
                    Measurement(phase=phase, message=message, started_at=at, finished_at=self.now)
                )
        for name, (at, phase) in self._job_ends.items():
            if name in self.jobs and at <= self.now:
                condition = {"type": "Complete" if phase == "Successful" else "Failed", "status": "True"}
                self.jobs[name]["status"] = {"conditions": [condition]}

    def _send(self, write):
        self.before_write(write)
        return self.refusals.get(write.key) or self._apply(write)

    def _follow(self, plan):
        self.calls = {key: at for key, at in self.calls.items() if key in plan.awaited}
        self.results = {key: result for key, result in self.results.items() if key in plan.awaited}
        self.calls |= {request.key: self.now for request in plan.requests}
        self.requests += plan.requests

    def _apply(self, write):
        name, body = write.seen.name, msgspec.json.decode(msgspec.json.encode(write.body))
        if write.verb is Verb.CREATE:
            assert name not in self.jobs
            self.created[name] += 1
            self.jobs[name] = merged(body, {"metadata": {"namespace": write.seen.namespace, "uid": name}})
            metric = body["metadata"]["annotations"]["analysisrun.argoproj.io/metric-name"]
            self._job_ends[name] = self._answer_time(metric, self.now), self._answer(metric, int(name.split(".")[-1]))
        elif write.kind is kinds.JOB:
            del self.jobs[name]
        elif write.verb is Verb.DELETE:
            self.stored = None
        else:
            self.stored = merged(self.stored, body)
            self.status_writes += 1
        self.events += [(event.reason, event.message, event.warning) for event in write.events]
