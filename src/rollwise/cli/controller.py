"""`rollwise controller`, with the flags of Argo Rollouts' controller."""

import gc
import logging
import os
from collections.abc import Callable
from typing import Any

import click
import msgspec

from rollwise.cli.connection import connection_options
from rollwise.cli.flags import DURATION, Decorated, go_bool_option
from rollwise.kube.config import ConnectionOptions, service_account_namespace
from rollwise.routers.contract import Flags
from rollwise.runtime import logs
from rollwise.runtime.options import Election, Options

_LEVELS = {
    "trace": logging.DEBUG,
    "debug": logging.DEBUG,
    "info": logging.INFO,
    "warn": logging.WARNING,
    "warning": logging.WARNING,
    "error": logging.ERROR,
    "fatal": logging.CRITICAL,
    "panic": logging.CRITICAL,
}
_PORT = click.IntRange(0, 65535)
_AT_LEAST_ONE = click.IntRange(min=1)

# Accepted so that an existing Deployment's arguments keep working. docs/compatibility.md says why each has no effect.
_IGNORED_NUMBERS = (
    "--rollout-resync",
    "--ingress-threads",
    "--ephemeral-metadata-threads",
    "--ephemeral-metadata-update-pod-retries",
)
_IGNORED_TEXTS = ("--enable-pprof-address", "--ingress-api-version", "--alb-ingress-classes", "--nginx-ingress-classes")

_ROUTER_HELP = {
    "istio_api_version": "The API version of VirtualServices and DestinationRules.",
    "traffic_split_api_version": "The API version of SMI's TrafficSplits.",
    "ambassador_api_version": "The API version of Ambassador's Mappings.",
    "traefik_api_group": "The API group of TraefikServices.",
    "traefik_api_version": "The API version of TraefikServices.",
    "appmesh_crd_version": "The API version of App Mesh's objects.",
    "aws_target_group_binding_api_version": "The API version of AWS's TargetGroupBindings.",
    "alb_tag_key_resource_id": "The tag that says which Service a target group is for.",
}


def _router_options(command: Decorated) -> Decorated:
    """Adds a flag for each text field of the routers' flags, under the same name."""
    for name, default in reversed(msgspec.structs.asdict(Flags()).items()):
        if isinstance(default, str):
            shown = bool(default) or "whichever is served"
            flag, help = f"--{name.replace('_', '-')}", _ROUTER_HELP[name]
            command = click.option(flag, default=default, show_default=shown, help=help)(command)
    return command


def _ignored_options(command: Decorated) -> Decorated:
    """Adds the hidden flags of Argo Rollouts' controller that have no effect here."""
    unused: dict[str, Any] = {"hidden": True, "expose_value": False}
    options: list[Callable[[Decorated], Decorated]] = [
        *(click.option(name, type=int, **unused) for name in _IGNORED_NUMBERS),
        *(click.option(name, **unused) for name in _IGNORED_TEXTS),
    ]
    for option in options:
        command = option(command)
    return command


@click.command(context_settings={"show_default": True})
@connection_options
@go_bool_option("--namespaced", help="Act only in the namespace of --namespace or the context.")
@click.option(
    "--instance-id", default="", help="Act only on Rollouts whose controller-instance-id label has this value."
)
@go_bool_option("--leader-elect", default=True, help="Act only while holding the Lease.")
@click.option("--leader-election-lease-duration", type=DURATION, default="15s", help="How long a standby waits.")
@click.option("--leader-election-renew-deadline", type=DURATION, default="10s", help="How long a renewal lasts.")
@click.option("--leader-election-retry-period", type=DURATION, default="2s", help="How often the leader renews.")
@click.option(
    "--qps",
    type=float,
    default=40,
    help="Requests a second to the API server. Events and analyses each have as many again.",
)
@click.option("--burst", type=_AT_LEAST_ONE, default=80, help="Requests that may go at once above that rate.")
@click.option("--rollout-threads", type=_AT_LEAST_ONE, default=10, help="Rollouts worked on at once.")
@click.option("--service-threads", type=_AT_LEAST_ONE, default=10, help="Services freed at once.")
@click.option("--analysis-threads", type=_AT_LEAST_ONE, default=30, help="AnalysisRuns planned at once.")
@click.option("--experiment-threads", type=_AT_LEAST_ONE, default=10, help="Experiments worked on at once.")
@click.option(
    "--metric-allowed-hosts",
    multiple=True,
    metavar="HOSTS",
    help="The only hosts that metrics may call, such as prometheus.monitoring:9090,*.example.com. Repeatable.",
)
@click.option(
    "--metric-sigv4-hosts",
    multiple=True,
    metavar="HOSTS",
    help="Hosts besides AWS's own that sigv4 may send the controller's AWS signature to. Repeatable.",
)
@click.option("--prometheus-address", default="", metavar="URL", help="For presets, and metrics that name no address.")
@click.option(
    "--max-restarts",
    type=click.IntRange(min=0),
    help="Stop an update whose containers restart more often, unless rollwise.dev/max-restarts says otherwise.",
)
@click.option("--plugin-timeout", type=DURATION, default="60s", help="How long a call to a Go plugin may take.")
@go_bool_option("--self-service-notification-enabled", help="Use each namespace's notification ConfigMap too.")
@click.option("--metricsPort", "--metricsport", "metrics_port", type=_PORT, default=8090, help="Serves /metrics.")
@click.option("--healthzPort", "health_port", type=_PORT, default=8080, help="Serves /healthz and /readyz.")
@click.option("--listen-address", help="The address of both ports, if not all.")
@click.option(
    "--loglevel",
    type=click.Choice(list(_LEVELS), case_sensitive=False),
    default="info",
    metavar="LEVEL",
    help="How much to log: debug, info, warn or error.",
)
@click.option(
    "--logformat",
    type=click.Choice(["text", "json", ""], case_sensitive=False),
    default="text",
    metavar="FORMAT",
    help="How to write the log: text or json.",
)
@go_bool_option(
    "--aws-verify-target-group",
    "--alb-verify-weight",
    "aws_verify_target_group",
    help="Wait until AWS confirms weights and targets.",
)
@_router_options
@click.option(
    "--controllers",
    type=click.Choice(["analysis", ""]),
    metavar="analysis",
    help="Run only the AnalysisRun controller.",
)
@click.version_option(package_name="rollwise", message="%(package)s %(version)s")
@_ignored_options
def controller(connection: ConnectionOptions, **flags: Any) -> None:
    """Run the controller until it is sent SIGTERM."""
    gc.disable()  # Until `run` begins. Imports leave no garbage, and looking for it would take a sixth of their time.
    from rollwise.controllers.process import run

    logs.configure(_LEVELS[flags["loglevel"]], as_json=flags["logformat"] == "json", buffered=True)
    try:
        run(connection, options_from(flags))
    except (OSError, ValueError) as error:  # A port in use; election timings that contradict each other.
        raise click.ClickException(str(error)) from None


def _hosts(lists: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(host.strip() for hosts in lists for host in hosts.split(","))


def options_from(flags: dict[str, Any]) -> Options:
    """Returns the controller's options for the parsed flags."""
    election = Election(
        lease_duration=flags["leader_election_lease_duration"],
        renew_deadline=flags["leader_election_renew_deadline"],
        retry_period=flags["leader_election_retry_period"],
    )
    return Options(
        namespace=os.environ.get("POD_NAMESPACE") or service_account_namespace() or "argo-rollouts",
        namespaced=flags["namespaced"],
        analysis_only=bool(flags["controllers"]),
        instance_id=flags["instance_id"],
        election=election if flags["leader_elect"] else None,
        qps=flags["qps"],
        burst=flags["burst"],
        rollout_workers=flags["rollout_threads"],
        service_workers=flags["service_threads"],
        analysis_workers=flags["analysis_threads"],
        experiment_workers=flags["experiment_threads"],
        metric_hosts=_hosts(flags["metric_allowed_hosts"]),
        sigv4_hosts=_hosts(flags["metric_sigv4_hosts"]),
        prometheus_address=flags["prometheus_address"],
        max_restarts=flags["max_restarts"],
        plugin_timeout=flags["plugin_timeout"],
        self_service_notifications=flags["self_service_notification_enabled"],
        listen_address=flags["listen_address"],
        metrics_port=flags["metrics_port"],
        health_port=flags["health_port"],
        router_flags=Flags(**{name: flags[name] for name in Flags.__struct_fields__ if name in flags}),
    )
