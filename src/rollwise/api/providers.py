"""Defines a metric's `provider` block. The docstrings of the types and fields are the CRDs' descriptions."""

from typing import Annotated

from msgspec import Meta, field

from rollwise.api.meta import PodMetadata
from rollwise.api.wire import Int32, Int64, Opaque, StrictStruct, required

_AGGREGATORS = ["avg", "min", "max", "sum", "last", "percentile", "mean", "l2norm", "area"]
_LABELS = {
    "prometheus": "Prometheus",
    "job": "Job",
    "kayenta": "Kayenta",
    "web": "Web",
    "datadog": "Datadog",
    "wavefront": "Wavefront",
    "new_relic": "NewRelic",
    "cloud_watch": "CloudWatch",
    "graphite": "Graphite",
    "influxdb": "Influxdb",
    "skywalking": "skywalking",
    "plugin": "RPCPlugin",
}
"""Each field of a metric's `provider`, with the name that Argo Rollouts gives that provider."""


class Header(StrictStruct, frozen=True, kw_only=True):
    """An HTTP header to send with each request."""

    key: str = required("")
    """The header's name."""
    value: str = required("")
    """The header's value. Take a secret one from an argument."""


class BasicAuth(StrictStruct, frozen=True, kw_only=True):
    """Signs in with HTTP basic authentication."""

    username: str = ""
    """The user's name."""
    password: str = ""
    """The password. Take it from an argument with `secretKeyRef`."""


class OAuth2(StrictStruct, frozen=True, kw_only=True):
    """Signs in with a token from OAuth2's client-credentials flow."""

    token_url: str = ""
    """The address that issues tokens."""
    client_id: str = ""
    """The client's ID."""
    client_secret: str = ""
    """The client's secret. Take it from an argument with `secretKeyRef`."""
    scopes: tuple[str, ...] = ()
    """The scopes to ask for."""


class Sigv4(StrictStruct, frozen=True, kw_only=True):
    """Signs requests with the controller's AWS credentials, for Amazon Managed Service for Prometheus."""

    region: str = ""
    """The AWS region."""
    profile: str = ""
    """The AWS profile whose credentials to use."""
    role_arn: str = ""
    """A role to assume first."""


class Authentication(StrictStruct, frozen=True, kw_only=True):
    """How to sign in to the server. An empty block counts as an absent one."""

    basic_auth: BasicAuth = BasicAuth()
    oauth2: OAuth2 = OAuth2()
    sigv4: Sigv4 = Sigv4()


class PrometheusRange(StrictStruct, frozen=True, kw_only=True):
    """Queries a range of time in place of an instant."""

    start: str = ""
    """An expression that gives the start, such as `now() - duration("5m")`."""
    end: str = ""
    """An expression that gives the end, such as `now()`."""
    step: str = ""
    """The time between samples, such as `1m`."""


class PrometheusMetric(StrictStruct, frozen=True, kw_only=True):
    """Queries Prometheus, or a server with its API."""

    address: str = ""
    """The server's address, such as `http://prometheus.monitoring:9090`."""
    query: str = ""
    """The query, in PromQL."""
    range_query: PrometheusRange | None = None
    authentication: Authentication = Authentication()
    headers: tuple[Header, ...] = ()
    timeout: Int64 = 30
    """How many seconds to wait for the response. The default is 30."""
    insecure: bool = False
    """Skips the check of the server's certificate."""


class WebMetric(StrictStruct, frozen=True, kw_only=True):
    """Sends an HTTP request, and measures a value in the response."""

    method: str = "GET"
    """`GET` (the default), `POST` or `PUT`."""
    url: str = required("")
    """The address to request."""
    headers: tuple[Header, ...] = ()
    body: str = ""
    """The request's body, as text."""
    json_body: Opaque | None = None
    """The request's body, as an object that is sent as JSON. It excludes `body`."""
    json_path: str = "{$}"
    """Which part of the response is the result, such as `{$.data.ok}`. The default is all of it."""
    authentication: Authentication = Authentication()
    timeout_seconds: Int64 = 10
    """How long to wait for the response. The default is 10."""
    insecure: bool = False
    """Skips the check of the server's certificate."""


class JobMetric(StrictStruct, frozen=True, kw_only=True):
    """Runs a Job. The measurement succeeds if the Job completes, and fails if it fails."""

    metadata: PodMetadata = field(default_factory=PodMetadata)
    """Labels and annotations to add to the Job."""
    spec: Opaque | None = required(None)
    """The Job's spec. `kubectl explain job.spec` describes its fields."""


class DatadogSecret(StrictStruct, frozen=True, kw_only=True):
    """The Secret with the API key and the application key, in place of the controller's own."""

    name: str = ""
    """The Secret's name."""
    namespaced: bool = False
    """Whether the Secret is in the run's namespace, and not in the controller's."""


class DatadogMetric(StrictStruct, frozen=True, kw_only=True):
    """Queries Datadog."""

    api_version: Annotated[str, Meta(extra_json_schema={"default": "v1", "enum": ["v1", "v2"]})] = "v1"
    """The version of Datadog's API: `v1` (the default) or `v2`."""
    interval: Annotated[str, Meta(extra_json_schema={"default": "5m"})] = "5m"
    """How far back to query. The default is `5m`."""
    query: str = ""
    """The query."""
    queries: dict[str, str] = field(default_factory=dict)
    """Several queries by name, for `formula` to combine. It needs `v2`."""
    formula: str = ""
    """A formula over the names of `queries`, such as `a / b`. It needs `v2`."""
    aggregator: Annotated[str, Meta(extra_json_schema={"enum": _AGGREGATORS})] = ""
    """How the interval's points become one value. It needs `v2`. The default is `last`."""
    secret_ref: DatadogSecret = DatadogSecret()
    request_timeout: Annotated[str, Meta(extra_json_schema={"default": "10s"})] = "10s"
    """How long to wait for the response. The default is `10s`."""


class NewRelicMetric(StrictStruct, frozen=True, kw_only=True):
    """Queries New Relic."""

    profile: str = "newrelic"
    """The name of the Secret with the credentials, in the controller's namespace. The default is `newrelic`."""
    query: str = required("")
    """The query, in NRQL."""
    timeout: Int64 = 5
    """How many seconds the query may take. The default is 5."""


class WavefrontMetric(StrictStruct, frozen=True, kw_only=True):
    """Queries Wavefront."""

    address: str = ""
    """The server's host name, which is also the key of its token in the Secret `wavefront-api-tokens`."""
    query: str = ""
    """The query."""


class GraphiteMetric(StrictStruct, frozen=True, kw_only=True):
    """Queries Graphite."""

    address: str = ""
    """The server's address."""
    query: str = ""
    """The query string for its render API, such as `target=errors.count&from=-5min`."""


class InfluxdbMetric(StrictStruct, frozen=True, kw_only=True):
    """Queries InfluxDB."""

    profile: str = "influxdb"
    """The name of the Secret with the address and credentials, in the controller's namespace. The default is
    `influxdb`.
    """
    query: str = ""
    """The query, in Flux."""


class SkyWalkingMetric(StrictStruct, frozen=True, kw_only=True):
    """Queries Apache SkyWalking."""

    address: str = ""
    """The server's address."""
    query: str = ""
    """The query, in GraphQL. It gets the time range as `$duration`."""
    interval: str = ""
    """How far back to query, such as `5m`."""


class CloudWatchDimension(StrictStruct, frozen=True, kw_only=True):
    """A dimension that identifies the metric."""

    name: str = ""
    """The dimension's name."""
    value: str = ""
    """The dimension's value."""


class CloudWatchSeries(StrictStruct, frozen=True, kw_only=True):
    """The CloudWatch metric to read."""

    namespace: str | None = None
    """Its namespace in CloudWatch, such as `AWS/ApplicationELB`."""
    metric_name: str = ""
    """Its name."""
    dimensions: tuple[CloudWatchDimension, ...] = ()


class CloudWatchStatistic(StrictStruct, frozen=True, kw_only=True):
    """A statistic of one CloudWatch metric."""

    metric: CloudWatchSeries = CloudWatchSeries()
    period: Int32 | str = 0
    """The length of each data point, in seconds."""
    stat: str = ""
    """The statistic, such as `Sum` or `p99`."""
    unit: str = ""
    """Reads only the data points with this unit."""


class CloudWatchQuery(StrictStruct, frozen=True, kw_only=True):
    """One query of a GetMetricData request. Set `expression` or `metricStat`."""

    id: str = ""
    """A name by which expressions refer to this query."""
    expression: str | None = None
    """An expression over other queries, such as `errors / requests`."""
    label: str | None = None
    """A label for the result."""
    metric_stat: CloudWatchStatistic | None = None
    period: Int32 | str | None = None
    """The length of each data point of an expression, in seconds."""
    return_data: bool | None = None
    """Whether this query's data is part of the result. The default is true."""


class CloudWatchMetric(StrictStruct, frozen=True, kw_only=True):
    """Queries Amazon CloudWatch with the controller's AWS credentials."""

    interval: str = "5m"
    """How far back to query. The default is `5m`."""
    metric_data_queries: tuple[CloudWatchQuery, ...] = required(())


class KayentaThreshold(StrictStruct, frozen=True, kw_only=True, rename={"passing": "pass"}):
    """The scores that decide the measurement."""

    passing: Int64 = required(0)
    """The lowest score that is Successful."""
    marginal: Int64 = required(0)
    """The lowest score that is Inconclusive. Any lower one fails."""


class KayentaWindow(StrictStruct, frozen=True, kw_only=True):
    """Which data Kayenta reads for one side of the comparison."""

    scope: str = required("")
    """The name or filter by which the metrics store knows this side."""
    region: str = required("")
    """The region of its metrics."""
    step: Int64 = required(0)
    """The time between samples, in seconds."""
    start: str = ""
    """When the data begins, in RFC 3339."""
    end: str = ""
    """When the data ends, in RFC 3339."""


class KayentaScope(StrictStruct, frozen=True, kw_only=True):
    """A pair of data sets to compare."""

    name: str = required("")
    """The name of the scope in the canary config."""
    control_scope: KayentaWindow = required(KayentaWindow())
    """The baseline's data."""
    experiment_scope: KayentaWindow = required(KayentaWindow())
    """The canary's data."""


class KayentaMetric(StrictStruct, frozen=True, kw_only=True):
    """Has Kayenta score the canary against a baseline."""

    address: str = required("")
    """The server's address."""
    application: str = required("")
    """The application's name in Kayenta."""
    canary_config_name: str = required("")
    """The name of the canary config to use."""
    metrics_account_name: str = required("")
    """Kayenta's account for reading metrics."""
    configuration_account_name: str = required("")
    """Kayenta's account for reading the config."""
    storage_account_name: str = required("")
    """Kayenta's account for storing results."""
    threshold: KayentaThreshold = required(KayentaThreshold())
    scopes: tuple[KayentaScope, ...] = required(())
    lookback: bool = False
    """Whether each measurement reaches back to the start of the run, where the scopes give no times."""


class Provider(StrictStruct, frozen=True, kw_only=True):
    """Where measurements come from. Set one field."""

    prometheus: PrometheusMetric | None = None
    web: WebMetric | None = None
    job: JobMetric | None = None
    datadog: DatadogMetric | None = None
    new_relic: NewRelicMetric | None = None
    wavefront: WavefrontMetric | None = None
    graphite: GraphiteMetric | None = None
    influxdb: InfluxdbMetric | None = None
    skywalking: SkyWalkingMetric | None = None
    cloud_watch: CloudWatchMetric | None = None
    kayenta: KayentaMetric | None = None
    plugin: Opaque = field(default_factory=dict)
    """Settings for one metric plugin, under the plugin's name. `rollwise/compare` is built in."""

    @property
    def set_field(self) -> str:
        """Returns the name of the field that is set, or ""."""
        return next((name for name in _LABELS if getattr(self, name)), "")

    @property
    def type_label(self) -> str:
        """Returns the provider's name in messages, and in the label `type` of the controller's own metrics."""
        return _LABELS.get(self.set_field, "Unknown Provider")
