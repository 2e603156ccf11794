"""The autoscaling-options annotations, for autoscalers that know the old fields, the new ones or both."""

import pytest

from provider.rpc.gen import externalgrpc_pb2 as pb
from tests.support.predictions import aws
from tests.support.waiting import eventually

STEM = "cluster.x-k8s.io/autoscaling-options-"
SECOND = 10**9
OLD = {"scaleDownUnneededTime": {"duration": 11 * SECOND}, "scaleDownUnreadyTime": {"duration": 22 * SECOND}}
NEW = {"scaleDownUnneededDuration": {"seconds": 11}, "scaleDownUnreadyDuration": {"seconds": 22}}


@pytest.mark.parametrize(
    ("defaults", "provision"),
    [
        (OLD, 900),
        (OLD | {"MaxNodeProvisionTime": {"duration": 33 * SECOND}}, 33),
        (NEW | {"MaxNodeProvisionDuration": {"seconds": 33}}, 33),
    ],
    ids=["1.28", "1.29", "1.35"],
)
def test_one_annotation_sends_every_option_in_both_forms(predict, build, defaults, provision):
    annotations = {STEM + "scaledownunneededtime": "0s", STEM + "scaledownutilizationthreshold": "0.25"}
    seen = predict(aws(build, annotations=annotations))
    common = {"scaleDownGpuUtilizationThreshold": 0.6, "ignoreDaemonSetsUtilization": True}
    asked = pb.NodeGroupAutoscalingOptions(scaleDownUtilizationThreshold=0.5, **common, **defaults)

    assert eventually(
        lambda: predict.server.client.get_options(seen.group.id, asked)
    ) == pb.NodeGroupAutoscalingOptions(
        scaleDownUtilizationThreshold=0.25,
        scaleDownUnneededTime={},
        scaleDownUnneededDuration={},
        scaleDownUnreadyTime={"duration": 22 * SECOND},
        scaleDownUnreadyDuration={"seconds": 22},
        MaxNodeProvisionTime={"duration": provision * SECOND},
        MaxNodeProvisionDuration={"seconds": provision},
        **common,
    )
    assert seen.codes == {"options-side-effect"}


@pytest.mark.parametrize(
    ("annotations", "codes"),
    [
        ({}, set()),
        ({STEM + "maxnodeprovisiontime": "soon"}, {"bad-annotation"}),
        ({STEM + "maxnodestartuptime": "5m"}, {"annotation-not-carried"}),
    ],
)
def test_without_a_usable_annotation_no_options_are_sent(predict, build, annotations, codes):
    seen = predict(aws(build, annotations=annotations))

    assert predict.server.client.get_options(seen.group.id, pb.NodeGroupAutoscalingOptions(**NEW)) is None
    assert seen.codes == codes
