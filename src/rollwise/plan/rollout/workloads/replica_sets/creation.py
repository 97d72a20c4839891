"""Creates the ReplicaSet of a template, or brings an existing one in line with the Rollout.

`new_manifest` is the one place that says what a new ReplicaSet looks like. Its template is the Rollout's, with the pod
hash label, the ephemeral metadata and the anti-affinity term added. `with_copies` puts in the copies of
tracked config, and `create` adds the stop delay.
"""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

import msgspec

from rollwise.api import kinds, names
from rollwise.api.core import ReplicaSet, ReplicaSetSpec, decode_replica_set
from rollwise.api.hashing import pod_template_hash, step_hash
from rollwise.api.meta import ObjectMeta
from rollwise.api.rollout import Rollout
from rollwise.api.tracked_config import CONFIG_COPIES, CopyRecord, with_renamed_config
from rollwise.plan import stop_delay
from rollwise.plan.draft import Draft
from rollwise.plan.replica_set_editor import ReplicaSetEditor, replica_set_key
from rollwise.plan.rollout.annotations import MAX_ANNOTATIONS
from rollwise.plan.rollout.workloads.marks import DRAINING, PREFIX, STANDING, STARTED_REVISION, Standing, UpdateOutcome
from rollwise.plan.rollout.workloads.owner import owner_reference
from rollwise.plan.rollout.workloads.replica_sets import affinity, ephemeral_metadata, newer_fields
from rollwise.plan.rollout.workloads.revision import not_completed_event
from rollwise.plan.writes import Action, Event, Json, RequestKey, Verb, Write, merged

# The Rollout's annotations that mean something else on a ReplicaSet, or nothing.
_NOT_COPIED = frozenset(
    {
        names.REVISION,
        names.REVISION_HISTORY,
        names.DESIRED_REPLICAS,
        names.SCALE_DOWN_DEADLINE,
        names.EPHEMERAL_METADATA,
        names.NOTIFIED,
        names.LAST_APPLIED,
    }
)


def creation_key(name: str) -> RequestKey:
    """Returns the key of the request that creates the ReplicaSet `name`."""
    return replica_set_key(Action.CREATE, name)


def name_to_create(rollout: Rollout) -> str:
    """Returns the name that a ReplicaSet for the Rollout's template gets."""
    return _name_for(rollout, pod_template_hash(rollout.spec.template, rollout.status.collision_count))


def copied_annotations(annotations: Mapping[str, str]) -> dict[str, str]:
    """Returns those of a Rollout's annotations that its ReplicaSet gets too. Ours never are: there they are marks."""
    if len(annotations) > MAX_ANNOTATIONS:
        return {}
    return {key: value for key, value in annotations.items() if key not in _NOT_COPIED and not key.startswith(PREFIX)}


def new_manifest(rollout: Rollout, pod_hash: str, number: int, copied: dict[str, str], now: datetime) -> Json:
    """Returns the ReplicaSet for the Rollout's template, as revision `number` and with the `copied` annotations."""
    spec, replaces = rollout.spec, _replaced_hash(rollout, pod_hash)
    hash_label = {names.HASH_LABEL: pod_hash}
    labelled = merged(msgspec.json.decode(spec.template), {"metadata": {"labels": hash_label}})
    template, metadata_record = ephemeral_metadata.for_new_revision(labelled, spec, is_update=bool(replaces))
    standing = Standing(
        revision=number,
        outcome=UpdateOutcome.UPDATING if replaces else UpdateOutcome.PROMOTED,
        attempt=now.replace(microsecond=0),
        step_hash=step_hash(spec.strategy.canary.steps) if spec.strategy.canary else "",
        replaces=replaces,
        replaced_promoted_at=rollout.status.promoted_at if replaces else None,
    )
    marks = {
        names.REVISION: str(number),
        names.DESIRED_REPLICAS: str(spec.replicas),
        STARTED_REVISION: str(number),
        STANDING: str(standing),
    }
    return _manifest(
        rollout,
        name_to_create(rollout),
        labelled["metadata"]["labels"],
        copied | newer_fields.annotation(rollout) | metadata_record | marks,
        {
            # A stable revision that was deleted gets its pods back at once, whatever holds the Rollout.
            "replicas": spec.replicas if pod_hash == rollout.status.stable_rs else 0,
            "minReadySeconds": spec.min_ready_seconds,
            "selector": merged(msgspec.to_builtins(spec.selector), {"matchLabels": hash_label}),
            "template": affinity.with_anti_affinity(template, rollout, replaces) if replaces else template,
        },
    )


def with_copies(manifest: Json, record: CopyRecord) -> Json:
    """Returns a new ReplicaSet with the record, and with copies in place of sources."""
    template = with_renamed_config(manifest["spec"]["template"], record.by_source)
    annotated = merged(manifest, {"metadata": {"annotations": {CONFIG_COPIES: str(record)}}})
    return annotated | {"spec": manifest["spec"] | {"template": template}}


def create(
    draft: Draft[Any], editor: ReplicaSetEditor, rollout: Rollout, manifest: Json, has_service: stop_delay.HasService
) -> str:
    """Creates the ReplicaSet, and returns its name.

    If that is refused the editor gets it all the same, as missing, so that the status can speak of it.
    """
    rs = _decode(manifest)
    name = rs.metadata.name
    events = [Event("NewReplicaSetCreated", f"Created ReplicaSet {name} (revision {rs.revision})")]
    if rollout.spec.strategy.canary and not rollout.status.current_pod_hash:
        # A first deploy is complete by the time its status is stored, but subscribers expect the whole sequence.
        events.append(not_completed_event(rs.revision, rs.pod_hash))
    write = Write(creation_key(name), Verb.CREATE, kinds.REPLICA_SET, rs.metadata, manifest, tuple(events))
    write = stop_delay.for_revision(write, rollout, has_service)
    if not draft.add(write):
        editor.missing.add(name)
    editor.by_name[name] = _decode(write.body)
    return name


def sync_with_rollout(
    draft: Draft[Any], editor: ReplicaSetEditor, rollout: Rollout, name: str, number: int, copied: Mapping[str, str]
) -> None:
    """Gives the template's existing ReplicaSet the `copied` annotations, `minReadySeconds` and the revision number."""
    rs = editor.by_name[name]
    for key, value in copied.items():
        if rs.metadata.annotations.get(key) != value:
            editor.edit(draft, rs, f"the annotation {key}", {key: value}, housekeeping=True)
    if change := newer_fields.annotation_change(rs, rollout):
        editor.edit(draft, rs, "the record of newer pod fields", change, housekeeping=True)
    if rs.spec.min_ready_seconds != rollout.spec.min_ready_seconds:
        editor.edit(draft, rs, "`minReadySeconds`", {}, spec={"minReadySeconds": rollout.spec.min_ready_seconds})
    if rs.revision == number:
        return
    annotations = {names.REVISION: str(number), STARTED_REVISION: str(number)}
    if rs.revision:
        earlier = rs.metadata.annotations.get(names.REVISION_HISTORY)
        annotations[names.REVISION_HISTORY] = ",".join(filter(None, [earlier, str(rs.revision)]))
    # A ReplicaSet that is used again still avoids whichever revision was stable in its day.
    present = msgspec.json.decode(rs.spec.template)
    wanted = affinity.with_anti_affinity(present, rollout, _replaced_hash(rollout, rs.pod_hash))
    editor.edit(draft, rs, "the revision", annotations, spec={} if wanted == present else {"template": wanted})


def restore_stable(draft: Draft[Any], editor: ReplicaSetEditor, rollout: Rollout, deleted: ReplicaSet | None) -> None:
    """Creates the stable ReplicaSet again if it is gone. `deleted` is how the controller last saw it."""
    stable = rollout.status.stable_rs
    if not deleted or deleted.pod_hash != stable or any(rs.pod_hash == stable for rs in editor.by_name.values()):
        return
    name, spec = deleted.metadata.name, deleted.spec
    manifest = _manifest(
        rollout,
        name,
        deleted.metadata.labels,
        merged(deleted.metadata.annotations, {DRAINING: None}),
        {
            "replicas": spec.replicas,
            "minReadySeconds": spec.min_ready_seconds,
            "selector": msgspec.to_builtins(spec.selector),
            "template": msgspec.json.decode(spec.template),
        },
    )
    rs = _decode(manifest)
    message = f"Created ReplicaSet {name} (revision {rs.revision}) again, since the stable revision had been deleted"
    event = Event("StableReplicaSetRestored", message, warning=True)
    if draft.add(Write(creation_key(name), Verb.CREATE, kinds.REPLICA_SET, rs.metadata, manifest, (event,))):
        editor.by_name[name] = rs


def add_placeholder(editor: ReplicaSetEditor, rollout: Rollout, pod_hash: str) -> str:
    """Gives the editor a ReplicaSet without pods in place of one that does not exist, and returns its name."""
    name = _name_for(rollout, pod_hash)
    metadata = ObjectMeta(name=name, labels={names.HASH_LABEL: pod_hash})
    editor.by_name[name] = ReplicaSet(metadata=metadata, spec=ReplicaSetSpec(replicas=0, template=msgspec.Raw("{}")))
    editor.missing.add(name)
    return name


def _name_for(rollout: Rollout, pod_hash: str) -> str:
    return names.fit_child_name(f"{rollout.metadata.name}-{pod_hash}", rollout.metadata.name)


def _replaced_hash(rollout: Rollout, pod_hash: str) -> str:
    """Returns the hash of the stable revision that `pod_hash` is to replace, or "" if it replaces none."""
    return "" if rollout.status.stable_rs == pod_hash else rollout.status.stable_rs


def _manifest(rollout: Rollout, name: str, labels: dict[str, str], annotations: dict[str, str], spec: Json) -> Json:
    metadata = {
        "name": name,
        "namespace": rollout.metadata.namespace,
        "labels": labels,
        "annotations": annotations,
        "ownerReferences": [owner_reference(rollout.metadata)],
    }
    kind = kinds.REPLICA_SET
    return {"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata, "spec": spec}


def _decode(manifest: object) -> ReplicaSet:
    return decode_replica_set(msgspec.json.encode(manifest))
