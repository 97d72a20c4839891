"""Decides which controllers a manager runs, and with which plugins and notifications."""

import asyncio
from functools import partial

from rollwise.api import kinds
from rollwise.controllers.rollout.reconciler import RolloutReconciler
from rollwise.controllers.service import ServiceReconciler
from rollwise.controllers.stateful_set import StatefulSetReconciler
from rollwise.kube.client import Client
from rollwise.notifications.watcher import NotificationWatcher
from rollwise.plugins.extensions import Extensions
from rollwise.runtime.context import ControllerContext
from rollwise.runtime.controller import Controller, OnDemand, Reconciler
from rollwise.runtime.manager import Host, Manager
from rollwise.runtime.options import Options


def new_manager(
    client: Client, tasks: asyncio.TaskGroup, options: Options, host: Host, extensions: Extensions
) -> Manager:
    """Returns a manager with the controllers that the options call for, ready to run.

    `tasks` runs the watches, and must outlive the manager. Notifications and AnalysisRuns each get a `--qps` budget of
    their own, so that they never use up what a traffic write needs.
    """
    if patterns := (*options.metric_hosts, *options.sigv4_hosts):
        from rollwise.providers.addresses import HostPatterns

        HostPatterns(patterns)  # A malformed one is to fail the start.
    manager = Manager(client, tasks, options, host)
    if not options.analysis_only:
        manager.set_notifier(NotificationWatcher(manager.context_with_own_budget()))
        context = manager.context
        rollouts = RolloutReconciler(context, extensions, tasks)
        services = ServiceReconciler(context.client, context.caches)
        manager.add(Controller(kinds.ROLLOUT, rollouts, options.rollout_workers))
        manager.add(Controller(kinds.SERVICE, services, options.service_workers))
        manager.add(Controller(kinds.STATEFUL_SET, StatefulSetReconciler(context), 1))
        experiments = OnDemand(partial(_experiment_reconciler, context))
        manager.add(Controller(kinds.EXPERIMENT, experiments, options.experiment_workers))
    runs = OnDemand(partial(_run_reconciler, manager.context_with_own_budget(), extensions))
    manager.add(Controller(kinds.ANALYSIS_RUN, runs, options.analysis_workers))
    return manager


def _experiment_reconciler(context: ControllerContext) -> Reconciler:
    from rollwise.controllers.experiment import ExperimentReconciler

    return ExperimentReconciler(context)


def _run_reconciler(context: ControllerContext, extensions: Extensions) -> Reconciler:
    from rollwise.controllers.analysis_run.reconciler import RunReconciler

    return RunReconciler(context, extensions.providers)
