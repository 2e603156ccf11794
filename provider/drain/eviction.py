"""What the autoscaler makes of each pod on a Node that it would drain.

The rules and their order are those of its `simulator/drainability`. It stops at the first rule that blocks; here all
are reported, so that one fix does not just uncover the next.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from provider.capi.autoscaler_flags import AutoscalerFlags
from provider.drain.obstacles import Obstacle, ObstacleCode, not_judged
from provider.drain.workloads import BUDGETS, CONTROLLERS, Budget, Controller, Workloads
from provider.fit.pods import DAEMON_SETS, Pod, pod_id
from provider.fit.selectors import admits
from provider.kube.objects import Broken
from provider.model.words import duration, listed, seconds_since

SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
SAFE_VOLUMES = f"{SAFE_TO_EVICT}-local-volumes"
RELAX_BUDGET = "if one pod fewer may run, lower its minAvailable or raise its maxUnavailable; or else add a replica"
_ALLOW_EVICTION = f'annotate it with {SAFE_TO_EVICT}: "true"'
_TERMINATION_SLACK = 30


class Eviction(NamedTuple):
    moves: bool = False
    """The pod needs a place on another Node."""
    blocks: tuple[Obstacle, ...] = ()
    waits: tuple[Obstacle, ...] = ()
    """These delay the removal, but the Node still counts as unneeded."""
    needs_budget: bool = False
    """The pod can move only while its disruption budgets have a disruption left."""


def is_long_terminating(pod: Pod, now: float) -> bool:
    deleted = pod.metadata.deletion_timestamp
    limit = pod.spec.termination_grace_period_seconds + _TERMINATION_SLACK
    return bool(deleted) and seconds_since(deleted, now) > limit


def eviction_of(
    pod: Pod, budgets: Sequence[Budget], workloads: Workloads, flags: AutoscalerFlags, now: float
) -> Eviction:
    """`budgets` are those that select the pod."""
    if pod.is_static or is_long_terminating(pod, now):
        return Eviction()
    blocks = list(_controller_state(pod, workloads, flags)) if flags.skip_nodes_with_custom_controller_pods else []
    if pod.daemon_set:
        return Eviction(blocks=tuple(blocks))
    safe = pod.annotations.get(SAFE_TO_EVICT)
    if safe == "on-completion" and not flags.is_older_than(36):
        message = f"waits for pod {pod_id(pod)} to finish, since it has {SAFE_TO_EVICT}: on-completion"
        return Eviction(blocks=tuple(blocks), waits=(Obstacle(ObstacleCode.WAITING, message),))
    waits = tuple(_rejected_eviction(pod, budgets, blocked_by_budget=safe != "true"))
    if safe == "true":
        return Eviction(True, tuple(blocks), waits)

    name = workloads.name_of(pod)
    blocks += uncontrolled(pod, name, flags)
    budgets_unknown = BUDGETS.name in workloads.problems
    if budgets_unknown:
        blocks.append(not_judged(f"disruption budgets, since not all {BUDGETS.name} objects can be read"))
    if flags.skip_nodes_with_system_pods and pod.metadata.namespace == "kube-system" and not budgets:
        left = flags.blocking_system_pod_distruption_timeout - seconds_since(pod.metadata.creation_timestamp, now)
        if left < 0 and not flags.is_older_than(33):
            return Eviction(True, tuple(blocks))  # the autoscaler skips the remaining rules
        if not budgets_unknown:
            blocks.append(_system_pod(pod, name, None if flags.is_older_than(33) else left))
    blocks += blocks_in_template(pod, name, flags)
    for budget in budgets:
        if budget.status is None and workloads.objects.from_files and not budget.never_allows():
            blocks.append(not_judged(f"what budget {budget.id} allows, since the files do not have its status"))
        elif budget.allowed < 1:
            blocks.append(_exhausted(budget))
    return Eviction(True, tuple(blocks), waits, needs_budget=True)


def blocks_in_template(pod: Pod, name: str, flags: AutoscalerFlags) -> Iterator[Obstacle]:
    """The rules that read nothing but the pod's annotations and volumes. `name` is that of its workload."""
    subject = f"pod {pod_id(pod)}" if pod.kind == "Pod" else f"the pod of {name}"
    if pod.annotations.get(SAFE_TO_EVICT) == "false":
        message = f'{subject} has the annotation {SAFE_TO_EVICT}: "false"'
        fix = "wait for the pod to end or, if it may be interrupted, remove the annotation"
        yield Obstacle(ObstacleCode.NOT_SAFE_TO_EVICT, message, fix, f'safe-to-evict: "false" on {name}')
    local = [volume for volume in pod.spec.volumes if volume.local_kind]
    if local and flags.skip_nodes_with_local_storage:
        allowed = pod.annotations.get(SAFE_VOLUMES, "").split(",")  # the autoscaler trims no spaces
        if blocking := [volume for volume in local if volume.name not in allowed]:
            volumes = listed([f'the {each.local_kind} "{each.name}"' for each in blocking])
            kinds = listed(sorted({each.local_kind for each in blocking}))
            target = "it" if pod.kind == "Pod" else "its pod template"
            names = ",".join(each.name for each in local)
            fix = f"if that data may be lost, annotate {target} with {SAFE_VOLUMES}: {names}"
            yield Obstacle(ObstacleCode.LOCAL_STORAGE, f"{subject} has {volumes}", fix, f"the {kinds} of {name}")


def _controller_state(pod: Pod, workloads: Workloads, flags: AutoscalerFlags) -> Iterator[Obstacle]:
    """Whether the pod's controller exists and has enough replicas. No annotation overrides this rule."""
    if not (owner := pod.controller):
        return
    is_apps = owner.api_version.startswith("apps/")
    if pod.daemon_set and owner.kind != "ReplicationController":
        looked_up = is_apps and owner.kind == DAEMON_SETS.name
    else:
        looked_up = owner.kind in CONTROLLERS and (is_apps or owner.kind != "StatefulSet")
    if not looked_up:
        return
    found: Controller | Pod | Broken | None = workloads.objects.objects[owner.kind].get(
        (pod.metadata.namespace, owner.name)
    )
    replicas = found.spec.replicas if isinstance(found, Controller) and owner.kind.startswith("Replica") else None
    if owner.kind in workloads.problems:
        yield not_judged(f"whether the pods' controllers exist, since {owner.kind} objects cannot be listed")
    elif found is None and workloads.objects.from_files:
        yield not_judged(f"whether {owner.kind} {owner.name} exists, since it is not among the files")
    elif found is None:
        message = f"pod {pod_id(pod)} belongs to {owner.kind} {owner.name}, which does not exist"
        cause = f"the pods of the missing {workloads.name_of(pod)}"
        fix = "restore its controller, or delete the pod, which nothing will replace"
        yield Obstacle(ObstacleCode.CONTROLLER_MISSING, message, fix, cause)
    elif replicas is not None and replicas < flags.min_replica_count:
        message = (
            f"pod {pod_id(pod)} belongs to {owner.kind} {owner.name}, whose replica count of {replicas} is below "
            f"--min-replica-count={flags.min_replica_count}"
        )
        cause = f"too few replicas of {workloads.name_of(pod)}"
        yield Obstacle(ObstacleCode.MIN_REPLICAS, message, "add replicas, or lower the flag", cause)


def uncontrolled(pod: Pod, name: str, flags: AutoscalerFlags) -> Iterator[Obstacle]:
    if not (owner := pod.controller):
        message = f"pod {pod_id(pod)} has no controller, so nothing would replace it"
        fix = f"run it from a Deployment or a Job or, if it may be lost for good, {_ALLOW_EVICTION}"
        yield Obstacle(ObstacleCode.NO_CONTROLLER, message, fix, f"{name}, which has no controller")
    elif flags.skip_nodes_with_custom_controller_pods and owner.kind not in CONTROLLERS:
        message = f"pod {pod_id(pod)} belongs to {owner.kind} {owner.name}, a kind that the autoscaler does not know"
        fix = (
            f"if that controller replaces an evicted pod, {_ALLOW_EVICTION}. To trust every such controller, "
            "give the autoscaler --skip-nodes-with-custom-controller-pods=false"
        )
        yield Obstacle(ObstacleCode.NO_CONTROLLER, message, fix, f"the pods of {name}, a custom controller")


def _system_pod(pod: Pod, name: str, seconds_left: float | None) -> Obstacle:
    message = f"pod {pod_id(pod)} is a system pod with no disruption budget"
    if seconds_left is not None:
        message += f", which blocks for another {duration(seconds_left)}"
    fix = f"give it a PodDisruptionBudget, or {_ALLOW_EVICTION}"
    return Obstacle(ObstacleCode.SYSTEM_POD, message, fix, f"{name}, which has no disruption budget")


def _exhausted(budget: Budget) -> Obstacle:
    status = budget.status
    fix = RELAX_BUDGET
    if status and status.current_healthy < status.expected_pods:
        fix = f"repair its pods: {status.current_healthy} of {status.expected_pods} are healthy"
    return Obstacle(ObstacleCode.BUDGET, f"budget {budget.id} allows no disruption", fix, f"budget {budget.id}")


def _rejected_eviction(pod: Pod, budgets: Sequence[Budget], *, blocked_by_budget: bool) -> Iterator[Obstacle]:
    """The evictions that pass the autoscaler's simulation, and that the API server then rejects."""
    if len(budgets) > 1:
        names = listed([each.id for each in budgets])
        message = f"the drain will fail: pod {pod_id(pod)} cannot be evicted, as it has several budgets, {names}"
        yield Obstacle(ObstacleCode.WAITING, message, "narrow the budgets' selectors, so that only one matches")
    elif budgets and not blocked_by_budget and budgets[0].status and budgets[0].allowed < 1:
        exhausted = _exhausted(budgets[0])
        message = f"the drain will stall: pod {pod_id(pod)} is annotated as safe to evict, but {exhausted.message}"
        yield Obstacle(ObstacleCode.WAITING, message, exhausted.fix)


def pins_node(pod: Pod, flags: AutoscalerFlags, budgets: Sequence[Budget] = ()) -> list[Obstacle]:
    """Why a pod or a pod template will keep the node that it runs on, for as long as it runs.

    It leaves out what only the cluster can tell: the health of a budget's pods, and the owner of an operator's pods.
    """
    is_exempt = pod.daemon_set or pod.is_static or flags.is_expendable(pod.spec.priority)
    safe = pod.annotations.get(SAFE_TO_EVICT)
    if is_exempt or safe == "on-completion":
        return []
    name = Workloads().name_of(pod)
    found: list[Obstacle] = []
    if safe != "true":
        if pod.kind == "Pod":
            found += uncontrolled(pod, name, flags)
        found += blocks_in_template(pod, name, flags)
    for budget in budgets:  # the API server honours them whatever the pod's annotation says
        selector = budget.spec.selector if budget.metadata.namespace == pod.metadata.namespace else None
        if selector and budget.never_allows(pod.replicas) and admits((selector.requirements,), pod.labels):
            message = f"budget {budget.id} never allows the eviction of a pod of {name}"
            found.append(Obstacle(ObstacleCode.BUDGET, message, RELAX_BUDGET, f"budget {budget.id}"))
    return found
