"""Takes AnalysisRuns' measurements in the background, and keeps their results until those are stored."""

import asyncio
import logging
import os
from collections import ChainMap
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from typing import TYPE_CHECKING

from rollwise.api.analysis import Measurement, Metric
from rollwise.api.meta import ObjectMeta
from rollwise.api.names import PROMETHEUS_ADDRESS
from rollwise.isolation.fairness import Tenant
from rollwise.kube.errors import ApiError, KubeError
from rollwise.kube.resources import Key, key_of
from rollwise.plan.analysis.arguments import UnresolvedArgument, with_arguments, with_provider_arguments
from rollwise.plan.analysis.conditions import evaluate_result
from rollwise.plan.analysis.limits import MAX_SECRET_BYTES
from rollwise.plan.analysis.phases import ERROR, RUNNING
from rollwise.plan.analysis.snapshot import MeasurementKey, MeasurementRequest, MeasurementResult, Plan
from rollwise.providers.capacity import Capacity, run_in_worker
from rollwise.providers.contract import Outcome, Pending, Verdict
from rollwise.providers.errors import ProviderError
from rollwise.providers.external import RunContext
from rollwise.providers.registry import Providers
from rollwise.runtime.background import BackgroundRequests, Reply
from rollwise.runtime.context import ControllerContext
from rollwise.runtime.logs import object_fields
from rollwise.runtime.reads import read_secret

if TYPE_CHECKING:
    from rollwise.providers.http import Http

log = logging.getLogger(__name__)

_SECOND = timedelta(seconds=1)


class MeasurementRunner:
    """Takes single measurements, with the HTTP client and the capacity that all runs share."""

    def __init__(self, context: ControllerContext, providers: Providers) -> None:
        self._context = context
        self._providers = providers
        self._http: Http | None = None
        address = context.options.prometheus_address
        self._environment = ChainMap({PROMETHEUS_ADDRESS: address} if address else {}, os.environ)
        self._capacity = Capacity(context.worker)

    async def close(self) -> None:
        """Closes the connections. A later measurement opens new ones."""
        if self._http:
            await self._http.close()

    async def measure(self, run: ObjectMeta, request: MeasurementRequest) -> MeasurementResult:
        """Waits for the run's turn, calls the metric's provider, and returns the finished or running measurement."""
        async with self._capacity.admit(Tenant(run.namespace, run.name)):
            began = self._context.now().replace(microsecond=0)
            try:
                outcome = await self._call_provider(run, request)
            except UnresolvedArgument as error:
                return MeasurementResult(Measurement(), unresolved=str(error))
        started_at = (request.in_flight and request.in_flight.started_at) or began
        now = self._context.now().replace(microsecond=0)
        if isinstance(outcome, Pending):
            # Later than the last one, or the next call would have the same key as this.
            resume_at = max(outcome.resume_at.replace(microsecond=0), now + _SECOND)
            metadata = dict(outcome.metadata)
            return MeasurementResult(
                Measurement(phase=RUNNING, started_at=started_at, resume_at=resume_at, metadata=metadata)
            )
        assert isinstance(outcome, Verdict)  # The context has the metric's conditions.
        measurement = Measurement(
            phase=outcome.phase,
            message=outcome.message,
            value=outcome.value,
            started_at=started_at,
            finished_at=now,
            metadata=dict(outcome.metadata),
        )
        return MeasurementResult(measurement, outcome.final, outcome.metric_metadata)

    def abandon(self, run: ObjectMeta, request: MeasurementRequest) -> None:
        """Lets the provider know that a running measurement is no longer wanted."""
        with suppress(UnresolvedArgument, ProviderError):
            self._providers.abandon(
                self._run_context(run, request, with_provider_arguments(request.metric, request.values))
            )

    async def _call_provider(self, run: ObjectMeta, request: MeasurementRequest) -> Outcome:
        """Fills in the metric's arguments and has it measured.

        A provider's error is an Error verdict. Raises Unresolved.
        """
        try:
            context = self._run_context(
                run, request, await run_in_worker(partial(with_arguments, request.metric, request.values))
            )
            if not context.measurements and (problem := self._providers.plugin_error(context.metric, context.secrets)):
                return Verdict("Error", message=problem, final=True)
            return await self._providers.measure(context)
        except ProviderError as error:
            return Verdict("Error", message=str(error), metric_metadata=error.metric_metadata)

    def _run_context(self, run: ObjectMeta, request: MeasurementRequest, metric: Metric) -> RunContext:
        """Returns what a provider is given for one measurement."""
        # Taken from the cache now, or each request that waits would keep an old copy of the whole run alive.
        if (cached := self._context.caches.runs.get(run.namespace, run.name)) is None:
            raise ProviderError("the run has been deleted")
        return RunContext(
            metric=metric,
            run=run,
            started_at=request.run_started_at,
            now=self._context.now(),
            http=self._shared_http(),
            read_secret=partial(self._secret, run),
            measurements=request.earlier,
            in_flight=request.in_flight,
            environment=self._environment,
            secrets=set(request.secrets),
            analysis_run=cached,
            retention=request.retention,
            before_write=self._context.client.before_write,
            evaluate_conditions=partial(evaluate_result, metric, secret=request.secret_conditions),
            clock=self._context.now,
        )

    def _shared_http(self) -> "Http":
        """Returns the HTTP client. It is made at its first use, since aiohttp is slow to import."""
        from rollwise.providers.http import Http

        options = self._context.options
        self._http = self._http or Http(allowed_hosts=options.metric_hosts, sigv4_hosts=options.sigv4_hosts)
        return self._http

    async def _secret(self, run: ObjectMeta, name: str, namespaced: bool) -> Mapping[str, str] | None:
        """Reads a provider's Secret from the run's namespace or the controller's. Returns None if there is none."""
        namespace = run.namespace if namespaced else self._context.options.namespace
        try:
            secret = await read_secret(self._context.client, namespace, name)
        except KubeError as error:
            if isinstance(error, ApiError) and error.code == 404:
                return None
            raise ProviderError(f'cannot read Secret "{name}": {error}') from None
        if namespaced and sum(map(len, secret.values())) > MAX_SECRET_BYTES:
            raise ProviderError(f'Secret "{name}" is larger than {MAX_SECRET_BYTES >> 10} KiB')
        return secret


class PendingMeasurements:
    """The measurements that are running, or whose results are not yet in their run's status."""

    def __init__(
        self,
        measure: Callable[[ObjectMeta, MeasurementRequest], Awaitable[MeasurementResult]],
        on_result: Callable[[Key], None],
        now: Callable[[], datetime],
    ) -> None:
        self._measure, self._now = measure, now
        # With the run's UID, so that a later run of the same name gets none of its results.
        self._requests: BackgroundRequests[Key, tuple[str, MeasurementKey], MeasurementResult] = BackgroundRequests(
            on_result
        )

    def of_run(self, run: ObjectMeta) -> tuple[frozenset[MeasurementKey], dict[MeasurementKey, MeasurementResult]]:
        """Returns the keys of the run's requested measurements, and the results so far."""
        requested, answers = self._requests.requests(key_of(run)), self._requests.answers(key_of(run))
        return (
            frozenset(key for uid, key in requested if uid == run.uid),
            {key: result for (uid, key), result in answers.items() if uid == run.uid},
        )

    def start(self, run: ObjectMeta, plan: Plan, *, is_stored: bool = True) -> None:
        """Starts the plan's measurements. If its status `is_stored`, forgets the results that went into it."""
        requests = {(run.uid, request.key): partial(self._call, run, request) for request in plan.requests}
        kept = plan.awaited if is_stored else self.of_run(run)[0]
        self._requests.replace(key_of(run), requests, keep={(run.uid, key) for key in kept})

    def drop(self, key: Key) -> None:
        """Cancels and forgets the measurements of a run that is gone."""
        self._requests.replace(key, {})

    async def run(self) -> None:
        """Takes the measurements until cancelled."""
        await self._requests.run()

    async def _call(self, run: ObjectMeta, request: MeasurementRequest, reply: Reply[MeasurementResult]) -> None:
        try:
            result = await self._measure(run, request)
        except (Exception, asyncio.CancelledError) as error:
            # A plugin that lets a cancellation escape must not hang the run. The error's text might hold a secret.
            message, now = f"unexpected {type(error).__name__} while measuring", self._now().replace(microsecond=0)
            result = MeasurementResult(Measurement(phase=ERROR, message=message, started_at=now, finished_at=now))
        if reply.is_wanted and result.measurement.phase == ERROR:
            key, metric, why = key_of(run), request.key.metric, result.measurement.message
            log.warning("AnalysisRun %s/%s: metric %r: %s", *key, metric, why, extra=object_fields("AnalysisRun", key))
        reply.send(result)
