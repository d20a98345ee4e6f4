"""What watches and steers clusters, as their operator would. It may import `headrace_core`, and no other service.

The role's `service` runs the `monitor`, the `balancer` and `capacity` on one instance, and the `console` on each.
`pipelines` and `failover` work on several clusters from outside.
"""
