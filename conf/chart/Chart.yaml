apiVersion: v2
name: cputune
description: CFS quota, burst and cpuset for containers, from one strategy file
type: application
version: 0.1.0
appVersion: 0.1.0
