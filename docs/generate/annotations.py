"""Writes the reference of the `rollwise.dev/*` annotations and labels.

The keys are read from the source, and the page cannot be written until each of them has a row here.
"""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import rollwise
from docs.generate.markdown import table

_SETTINGS = {
    "max-restarts": (
        "Rollout",
        """A number such as `"2"`, or `"off"`. An update [stops](../analysis.md#abort-on-restarts) when its containers
        restart more often than that. The default is the controller's `--max-restarts`, or else no limit.""",
    ),
    "on-failure": (
        "Rollout",
        """`abort`, the default, or `hold`. With `hold`, a failure
        [pauses the update where it is](../statefulsets.md#the-point-of-no-return), and only a person aborts it.""",
    ),
    "drain-delay": (
        "Rollout",
        """A duration from `2s` to `24h`: how long pods [stay after they lose traffic](../traffic.md#the-drain-delay).
        The default [depends on the router](routers.md#drain-delay).""",
    ),
    "stop-delay": (
        "Rollout, Experiment",
        """A duration of up to `1h`: how long a deleted pod [goes on serving](../traffic.md#the-stop-delay). The default
        is `5s`, and `0s` turns it off. An Experiment takes its Rollout's, or else its own.""",
    ),
    "honor-max-surge": (
        "Rollout",
        """`"true"` or `"false"`, the default. With `dynamicStableScale`, it keeps the pods of both revisions
        [within `replicas` plus `maxSurge`](../traffic.md#how-many-pods-run).""",
    ),
    "track-config": (
        "Pod template",
        """A list such as `"configmap/*, secret/keys"`. A change to one of these objects
        [starts an update](../config.md).""",
    ),
    "window": (
        "Rollout",
        """Times of the week, such as `Mon-Thu 09:00-16:00 Europe/Berlin`. Outside them,
        [an update is held](../freezes.md).""",
    ),
    "group": ("Rollout, as a **label**", "The name of [a group](../groups.md) of Rollouts that are released together."),
    "release": (
        "Rollout, or the workload of its `workloadRef`",
        "A token, such as a commit, that is the same for all members of one [release of a group](../groups.md).",
    ),
    "after": (
        "Rollout",
        "The members of [its group](../groups.md), separated by commas, that must be promoted before it begins.",
    ),
}

_RECORDS = {
    "standing": (
        "Revision",
        """JSON: the `revision` that it is about, its `outcome` (`updating`, `promoted` or `rejected`), the `attempt`,
        and the stable revision that it `replaces`. For a canary without a router, `hasAllPods` may stand for
        `promoted` until the next update. [A lost status](../recovery.md#a-lost-status) is rebuilt from it.""",
    ),
    "journal": ("Revision", "What has happened to its updates, for [`rollwise history`](../history.md)."),
    "started-revision": ("Revision", "The revision number under which Rollwise began the update to it."),
    "best-progress": ("Revision", "After a setback, the step and its best pod counts, for the progress deadline."),
    "restarts": (
        "Revision",
        """JSON, for one `attempt`: the restarts that its pods had `before`, and the pods that it is `pausedFor` or that
        were `excused`.""",
    ),
    "draining": ("ReplicaSet", "A weight that it is losing and, once it has lost it, the end of the drain."),
    "shrunk": ("ReplicaSet", "That a stable revision was scaled down and has yet to regain its pods."),
    "added-stop-delay": (
        "ReplicaSet",
        """JSON: the `seconds` of its stop delay, the `containers` that were given it, and the template's own
        `gracePeriod`. After a policy has denied its pods, `editedGeneration` says when the delay was last taken out or
        put back.""",
    ),
    "newer-fields": ("ReplicaSet", "A digest of the template's pod fields that are newer than Kubernetes 1.34."),
    "unreadable-template": ("ReplicaSet", "The digest of the template that it stands for, if that cannot be decoded."),
    "config-copies": (
        "ReplicaSet",
        """JSON: the `copies` that its template names in place of each tracked object, their `uids`, and the
        `collisionCount` in its hash.""",
    ),
    "config-of": ("A copy of tracked config, as a **label**", "The name of the Rollout that the copy belongs to."),
    "config-undo": (
        "Rollout",
        """JSON, from an `undo` until the next change: the `podHash` that it brought back, and a copy of what the
        tracked `sources` held then.""",
    ),
    "command": (
        "Rollout, or its workload",
        """JSON: who gave the latest `pause`, `resume` or `undo`, and why. It counts only for the `generation` or
        `revision` that it names.""",
    ),
    "override-freeze": (
        "Rollout",
        "The number and pod hash of the one revision that may pass every freeze and window.",
    ),
    "partition": (
        "StatefulSet",
        "The partition that Rollwise last set and, after another tool has changed it, to what, when and by whom.",
    ),
    "claims": ("A router's object", "Which Rollouts have changed it, with the settings that are needed to undo that."),
    "mirror-rules": ("HTTPRoute", "Which rules are a Rollout's mirror routes, for CRDs that drop a rule's name."),
    "unused-since": ("Ambassador's canary Mapping", "When its weight reached 0."),
    "attempt": ("AnalysisRun, Experiment", "Which try of the update it judges."),
    "cancelled": ("AnalysisRun, Experiment", "That the controller ended it, so that it approves nothing."),
    "experiment-generation": ("AnalysisRun", "Which try of its Experiment it judges."),
    "refused-request": ("Event", "JSON: the `action`, `kind`, `name` and `aspect` of a write that was refused."),
    "preview-before": ("Nothing in a cluster", "It marks the old revision that `rollwise preview` makes up in memory."),
}

_INTRODUCTION = """\
# Annotations and labels

Rollwise's own settings are annotations, so that they work under Argo Rollouts' CRDs too. Argo Rollouts ignores them
all, and none is copied from a Rollout to its ReplicaSets. To subscribe a Rollout to messages, see
[Notifications](../notifications.md).

```yaml
metadata:
  annotations:
    rollwise.dev/max-restarts: "2"
    rollwise.dev/stop-delay: 15s
```

## Settings

A bad value leaves a Rollout at rest alone, but [stops its next update](../compatibility.md#stricter-validation).
`rollwise lint` finds it beforehand."""

_ABOUT_RECORDS = """\
## Records

The controller and the commands write these, and you should not edit them. A policy that denies unknown annotations
must allow `rollwise.dev/*`. A revision is a ReplicaSet, or a StatefulSet's ControllerRevision."""


def paragraphs() -> Iterator[str]:
    """Yields the tables of settings and of records. Raises LookupError if they and the source have different keys."""
    if differing := _names_in_source() ^ {*_SETTINGS, *_RECORDS}:
        raise LookupError(f"the source and the rows of {__name__} differ in: {', '.join(sorted(differing))}")
    yield _INTRODUCTION
    yield _table("Value", _SETTINGS)
    yield _ABOUT_RECORDS
    yield _table("What it records", _RECORDS)


def _names_in_source() -> set[str]:
    """Returns the name of each key that the source mentions. An API version is no key."""
    texts = (path.read_text(encoding="utf-8") for path in Path(rollwise.__file__).parent.rglob("*.py"))
    return {name for text in texts for name in re.findall(r"rollwise\.dev/(?!v\d)([a-z]+(?:-[a-z]+)*)", text)}


def _table(last_column: str, rows: Mapping[str, tuple[str, str]]) -> str:
    return table(("Key", "On", last_column), [(f"`rollwise.dev/{name}`", *row) for name, row in rows.items()])
