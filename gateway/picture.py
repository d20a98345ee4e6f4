"""The cluster as one client is shown it, in the view of its listener."""

from dataclasses import dataclass

from gateway.agent_view import agents, zone_in
from gateway.broker_view import Endpoint, controller_id, endpoints
from gateway.exchange import Exchange
from gateway.rendezvous import choose
from headrace_core.metadata.image import NO_LEADER, Partition

_NO_EPOCH = -1


@dataclass(frozen=True)
class Picture:
    listed: list[Endpoint]
    live: set[int]
    controller_id: int
    stand_in: Partition
    """For a partition that any gateway serves. It has no epoch: librdkafka 2.4 to 2.6.1 follows a new leader only at a
    new epoch or at none, and no epoch could rise for one client alone."""
    is_agent: bool

    def show(self, partition: Partition) -> Partition:
        if partition.is_diskless or (self.is_agent and partition.leader != NO_LEADER):
            return self.stand_in
        return Partition(self.stand_in.replicas, (), NO_LEADER, _NO_EPOCH) if self.is_agent else partition


async def take_picture(exchange: Exchange, *, include_fenced: bool = False) -> Picture:
    session, cluster = exchange.session, exchange.session.cluster
    if session.is_agent:
        client = session.client_digest()
        await cluster.leases.renew(client, [each.broker.id for each in agents_for(exchange)])
        listed = agents_for(exchange)
        ids = [each.broker.id for each in listed]
        leader = cluster.leases.gateway_of(client, ids)
        return Picture(listed, set(ids), leader, _led_by(leader), is_agent=True)
    listed = endpoints(cluster.view.image, session.listener_name, include_fenced=include_fenced)
    fronts, zone = [each.broker for each in cluster.fronts(session.listener_name)], zone_in(exchange.header.client_id)
    front = choose([each for each in fronts if each.rack == zone] or fronts, session.client_digest())
    live = {each.broker.id for each in listed if not each.broker.fenced}
    stand_in = _led_by(NO_LEADER if front is None else front.id)
    return Picture(listed, live, controller_id(listed, session.broker_id), stand_in, is_agent=False)


def agents_for(exchange: Exchange) -> list[Endpoint]:
    """Never none, since this gateway is one."""
    session, cluster = exchange.session, exchange.session.cluster
    zone = zone_in(exchange.header.client_id)
    if zone is None and session.listener_name in cluster.zonal_listeners:
        zone = cluster.settings.broker_rack
    return agents(cluster.view.image, session.listener_name, zone, cluster.settings.agent_zone_min_gateways)


def _led_by(node_id: int) -> Partition:
    replicas = () if node_id == NO_LEADER else (node_id,)
    return Partition(replicas, replicas, node_id, _NO_EPOCH)
