apiVersion: v2
name: capi-provider
description: An externalgrpc provider that lets cluster-autoscaler scale Cluster API groups from zero
type: application
version: 0.1.0
appVersion: "0.1.0"
