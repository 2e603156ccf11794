"""Turns a pod's volume claims into rules, as the scheduler's volume binding does."""

from collections.abc import Iterator
from contextlib import suppress

from provider.fit.label_rules import VolumePlace
from provider.fit.pods import Pod
from provider.fit.reasons import Reason, ReasonCode
from provider.fit.rules import Everywhere, Rule, doubt
from provider.fit.selectors import ANYWHERE, Terms
from provider.fit.storage import Claim, ClaimTemplate, StorageClass, Volume
from provider.fit.workload_objects import CLAIMS, STORAGE_CLASSES, VOLUMES, UnseenError, WorkloadObjects

_SELECTED_NODE = "volume.kubernetes.io/selected-node"
ATTACH_LIMIT = doubt("how many volumes a node can attach")


def volume_rules(pod: Pod, objects: WorkloadObjects) -> Iterator[Rule]:
    claims = _claims(pod)
    for name, template in claims.items():
        try:
            yield from _claim_rules(pod, name, template, objects)
        except UnseenError as cause:
            yield doubt(f"volume {name}: {cause}")
    if claims or any(volume.is_inline_disk for volume in pod.spec.volumes):
        yield ATTACH_LIMIT


def bound_volumes(pod: Pod, objects: WorkloadObjects) -> Iterator[Volume]:
    """Leaves out the claims and volumes that cannot be read."""
    for name in _claims(pod):
        with suppress(UnseenError):
            claim = objects.get(CLAIMS, name, pod.metadata.namespace)
            if claim and (volume := objects.get(VOLUMES, claim.spec.volume_name)):
                yield volume


def claim_name(stateful_set: Pod, template: ClaimTemplate, ordinal: int) -> str:
    return f"{template.metadata.name}-{stateful_set.metadata.name}-{ordinal}"


def _claims(pod: Pod) -> dict[str, ClaimTemplate | None]:
    """The pod's claims by name, each with the template that a controller would create it from, if any."""
    ordinal = pod.ordinal or pod.ordinals[0]
    claims: dict[str, ClaimTemplate | None] = {claim_name(pod, each, ordinal): each for each in pod.claim_templates}
    replaced = {template.metadata.name for template in pod.claim_templates}
    for volume in pod.spec.volumes:
        if volume.persistent_volume_claim and volume.name not in replaced:
            claims[volume.persistent_volume_claim.claim_name] = None
        elif volume.ephemeral:
            claims[f"{pod.metadata.name}-{volume.name}"] = volume.ephemeral.volume_claim_template
    return claims


def _mismatch(message: str, fix: str) -> Rule:
    return Everywhere(Reason(ReasonCode.VOLUME, message, fix=fix))


def _claim_rules(pod: Pod, name: str, template: ClaimTemplate | None, objects: WorkloadObjects) -> Iterator[Rule]:
    namespace = pod.metadata.namespace
    claim = template if template and not objects.has(CLAIMS, name, namespace) else objects.get(CLAIMS, name, namespace)
    if claim is None:
        yield _mismatch(f"PersistentVolumeClaim {name} does not exist", "create it, or correct the pod's claimName")
        return
    if claim.metadata.deletion_timestamp:
        yield _mismatch(f"PersistentVolumeClaim {name} is being deleted", "when it is gone, recreate it and the pod")
        return
    if "ReadWriteOncePod" in claim.spec.access_modes and not pod.placed:  # a pod that runs is the holder itself
        yield doubt(f"whether another pod holds volume {name}, which is ReadWriteOncePod")
    lost = isinstance(claim, Claim) and claim.status.phase == "Lost"
    wanted = claim.spec.volume_name
    volume = objects.get(VOLUMES, wanted) if wanted and not lost else objects.reserved_volumes.get((namespace, name))
    if lost or (wanted and not volume):
        yield _mismatch(
            f"volume {name} has lost its PersistentVolume {wanted}", "restore it, or make a new, empty claim"
        )
    elif volume:
        remedy = "restore the volume from a snapshot where this group is"
        for terms in (volume.terms, volume.labelled_terms):
            yield from _place(f"volume {name}", "is in", terms, remedy)
    elif node := claim.metadata.annotations.get(_SELECTED_NODE):
        message = f"volume {name} is being made for Node {node}, and no new node can use it"
        yield _mismatch(message, f"if that Node is gone, remove the claim's annotation {_SELECTED_NODE}")
    else:
        yield from _unbound_rules(name, claim, objects)


def _unbound_rules(name: str, claim: ClaimTemplate, objects: WorkloadObjects) -> Iterator[Rule]:
    storage_class = _storage_class(claim, objects)
    waits = storage_class is not None and storage_class.volume_binding_mode == "WaitForFirstConsumer"
    if not (storage_class and (waits or objects.from_files)):
        cause = f"its StorageClass {claim.class_name} does not exist" if claim.class_name else "it has no StorageClass"
        if storage_class:
            cause = f"StorageClass {storage_class.metadata.name} binds before the pod is placed"
        yield _mismatch(f"volume {name} is not bound, and {cause}", f"see the Events: kubectl describe pvc {name}")
        return
    class_name = storage_class.metadata.name
    free = [term for each in objects.free_volumes.get(class_name, ()) if each.suits(claim) for term in each.terms]
    terms = tuple(dict.fromkeys((*storage_class.terms, *free)))
    if not terms:
        objects.require_all(VOLUMES, f"a free PersistentVolume of StorageClass {class_name}")
        message = (
            f"volume {name} is not bound, and StorageClass {class_name} makes no volume and has no free one for it"
        )
        yield _mismatch(message, "create a PersistentVolume that suits the claim")
        return
    remedy = "widen the class's allowedTopologies" if storage_class.terms else "create a PersistentVolume here"
    yield from _place(f"volume {name} of StorageClass {class_name}", "can only be in", terms, remedy)
    if not waits:
        yield doubt(f"where volume {name} is made: StorageClass {class_name} binds before the pod is placed")


def _storage_class(claim: ClaimTemplate, objects: WorkloadObjects) -> StorageClass | None:
    if claim.class_name:
        return objects.get(STORAGE_CLASSES, claim.class_name)
    if claim.class_name is not None:
        if objects.from_files:
            raise UnseenError("it has no StorageClass, and names no PersistentVolume")
        return None
    if not objects.default_class:
        objects.require_all(STORAGE_CLASSES, "the default StorageClass")
    return objects.default_class


def _place(subject: str, verb: str, terms: Terms, remedy: str) -> Iterator[Rule]:
    if not terms:
        yield _mismatch(f"{subject} has a node affinity that no node can match", "correct the PersistentVolume")
    elif ANYWHERE[0] not in terms:
        yield VolumePlace(ReasonCode.VOLUME, subject, terms, verb, remedy)
