"""The fifteen calls of the CloudProvider service. Each method bears its call's name."""

import grpc

from provider.fleet.fleet import Fleet
from provider.fleet.node_group import NodeGroup
from provider.model.errors import NoTemplateError, NotFoundError
from provider.model.labels import GPU_LABEL
from provider.predict.prices import resource_price
from provider.rpc import wire
from provider.rpc.gen import externalgrpc_pb2 as pb
from provider.scaling.deadline import Deadline
from provider.scaling.reservation import NamedNode
from provider.scaling.scaler import Scaler
from provider.sync.cache import FleetCache

Context = grpc.ServicerContext
_TEMPLATE_PREFIX = "template-node-for-"


class Service:
    def __init__(self, cache: FleetCache, scaler: Scaler) -> None:
        self._cache = cache
        self._scaler = scaler
        self._checked_for_options: tuple[Fleet | None, bool] = (None, False)

    def no_group_has_options(self) -> bool:
        """Then GetOptions has one answer for every request. Never waits: in doubt it says no."""
        fleet = self._cache.recent()
        if fleet is not self._checked_for_options[0]:
            none = fleet is not None and not any(group.options for group in fleet.groups.values())
            self._checked_for_options = (fleet, none)
        return self._checked_for_options[1]

    def Refresh(self, request: pb.RefreshRequest, _: Context) -> pb.RefreshResponse:
        self._cache.refresh()
        self._scaler.set_called(called=True)
        return pb.RefreshResponse()

    def Cleanup(self, request: pb.CleanupRequest, _: Context) -> pb.CleanupResponse:
        """An autoscaler is exiting. The next one needs the server as it is."""
        self._scaler.set_called(called=False)
        return pb.CleanupResponse()

    def NodeGroups(self, request: pb.NodeGroupsRequest, _: Context) -> pb.NodeGroupsResponse:
        groups = filter(_is_listed, self._cache.current().groups.values())
        return pb.NodeGroupsResponse(nodeGroups=map(wire.node_group, groups))

    def NodeGroupForNode(self, request: pb.NodeGroupForNodeRequest, _: Context) -> pb.NodeGroupForNodeResponse:
        group = self._cache.group_for_node(request.node.providerID, request.node.name)
        return pb.NodeGroupForNodeResponse(nodeGroup=wire.node_group(group) if group and _is_listed(group) else None)

    def NodeGroupTargetSize(self, request: pb.NodeGroupTargetSizeRequest, _: Context) -> pb.NodeGroupTargetSizeResponse:
        return pb.NodeGroupTargetSizeResponse(targetSize=self._group(request.id).target)

    def NodeGroupNodes(self, request: pb.NodeGroupNodesRequest, _: Context) -> pb.NodeGroupNodesResponse:
        return pb.NodeGroupNodesResponse(instances=map(wire.instance, self._group(request.id).instances))

    def NodeGroupTemplateNodeInfo(
        self, request: pb.NodeGroupTemplateNodeInfoRequest, _: Context
    ) -> pb.NodeGroupTemplateNodeInfoResponse:
        """Never OK without a node: the autoscaler would panic."""
        group = self._group(request.id)
        if group.state.waiting:  # no need to wait for the next Refresh too
            group = self._cache.latest().groups.get(group.id, group)
        if group.state.waiting:
            raise NoTemplateError(f"the first look-up for {group.id} is still under way")
        if not group.template.has_size:
            raise NoTemplateError(f"the size of a node of {group.id} is not known; `capi-provider check` has the fix")
        node = wire.template_node(group.template)
        return pb.NodeGroupTemplateNodeInfoResponse(nodeInfo=node, nodeBytes=node.SerializeToString(deterministic=True))

    def NodeGroupGetOptions(
        self, request: pb.NodeGroupAutoscalingOptionsRequest, _: Context
    ) -> pb.NodeGroupAutoscalingOptionsResponse:
        overrides = self._group(request.id).options
        options = wire.options(overrides, request.defaults) if overrides else None
        return pb.NodeGroupAutoscalingOptionsResponse(nodeGroupAutoscalingOptions=options)

    def NodeGroupIncreaseSize(
        self, request: pb.NodeGroupIncreaseSizeRequest, context: Context
    ) -> pb.NodeGroupIncreaseSizeResponse:
        self._scaler.increase(request.id, request.delta, _deadline(context))
        return pb.NodeGroupIncreaseSizeResponse()

    def NodeGroupDecreaseTargetSize(
        self, request: pb.NodeGroupDecreaseTargetSizeRequest, context: Context
    ) -> pb.NodeGroupDecreaseTargetSizeResponse:
        self._scaler.decrease(request.id, request.delta, _deadline(context))
        return pb.NodeGroupDecreaseTargetSizeResponse()

    def NodeGroupDeleteNodes(
        self, request: pb.NodeGroupDeleteNodesRequest, context: Context
    ) -> pb.NodeGroupDeleteNodesResponse:
        machine_key = f"{self._cache.settings.kinds.group}/machine"
        nodes = [NamedNode(node.providerID, node.name, node.annotations.get(machine_key, "")) for node in request.nodes]
        self._scaler.delete(request.id, nodes, _deadline(context))
        return pb.NodeGroupDeleteNodesResponse()

    def GPULabel(self, request: pb.GPULabelRequest, _: Context) -> pb.GPULabelResponse:
        return pb.GPULabelResponse(label=GPU_LABEL)

    def GetAvailableGPUTypes(
        self, request: pb.GetAvailableGPUTypesRequest, _: Context
    ) -> pb.GetAvailableGPUTypesResponse:
        """The autoscaler asks once, and only labels metrics with them."""
        response = pb.GetAvailableGPUTypesResponse()
        for group in self._cache.current().groups.values():
            if gpu_type := group.template.label(GPU_LABEL):
                response.gpuTypes.get_or_create(gpu_type)
        return response

    def PricingNodePrice(self, request: pb.PricingNodePriceRequest, _: Context) -> pb.PricingNodePriceResponse:
        return pb.PricingNodePriceResponse(price=self._priced_group(request.node).price.value * wire.hours(request))

    def PricingPodPrice(self, request: pb.PricingPodPriceRequest, _: Context) -> pb.PricingPodPriceResponse:
        return pb.PricingPodPriceResponse(price=resource_price(wire.pod_requests(request)) * wire.hours(request))

    def _group(self, group_id: str) -> NodeGroup:
        return self._cache.current().group(group_id)

    def _priced_group(self, node: pb.ExternalGrpcNode) -> NodeGroup:
        """The autoscaler names its copy of a template `template-node-for-<group id>-<number>[-<more>]`."""
        groups = self._cache.current().groups
        stem = node.name.removeprefix(_TEMPLATE_PREFIX)[:1000] if node.name.startswith(_TEMPLATE_PREFIX) else ""
        while stem := stem.rpartition("-")[0]:
            if stem in groups:
                return groups[stem]
        templates = (group for group in groups.values() if group.template.name == node.name)
        group = self._cache.group_for_node(node.providerID, node.name) or next(templates, None)
        if group is None:
            raise NotFoundError(f"node {node.name[:300]!r} is of no node group, so it has no price")
        return group


def _is_listed(group: NodeGroup) -> bool:
    """Autoscalers up to 1.34 scale up no group at all while a listed one has neither a template nor a node."""
    return bool(group.instances or group.target or (group.template.has_size and not group.state.waiting))


def _deadline(context: Context) -> Deadline:
    return Deadline(context.time_remaining(), context.is_active)
