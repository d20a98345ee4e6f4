"""The controller's unary calls. Each names its rule and the cause under which the decision is logged."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

from headrace_core.configs import Configs
from headrace_core.controller_client import ask_for_versions
from headrace_core.generated import controller_pb2 as calls
from headrace_core.generated.metadata_pb2 import Cause
from headrace_core.metadata.versions import check_call, encode_range
from headrace_core.rpc import methods
from headrace_core.rpc.transport import Request, Response, Routes, Transport, Unary
from headrace_core.settings import Settings
from metadata_quorum.decider import Decider, node_caller, not_controller
from metadata_quorum.elector import Elector
from metadata_quorum.leases import LeaseBoard
from metadata_quorum.log import MetadataLog
from metadata_quorum.restore.service import Restorer
from metadata_quorum.rules.access import decide_alter_access
from metadata_quorum.rules.configs import decide_alter_configs
from metadata_quorum.rules.isr import decide_alter_isr, decide_drop_damaged
from metadata_quorum.rules.producer_ids import decide_allocate
from metadata_quorum.rules.reassignments import decide_drain, decide_reassign
from metadata_quorum.rules.steering import decide_note, decide_steer
from metadata_quorum.rules.topics import decide_add_partitions, decide_create, decide_delete
from metadata_quorum.rules.versions import decide_finalize
from metadata_quorum.usage import UsageBoard

_SERVED_IN_A_RESTORE = (methods.LATEST_OFFSET, methods.DESCRIBE_QUORUM, methods.REPORT_LOGS, methods.RESUME_RESTORE)


class Requests:
    def __init__(
        self,
        log: MetadataLog,
        decider: Decider,
        elector: Elector,
        restorer: Restorer,
        transport: Transport,
        settings: Settings,
    ) -> None:
        self._log = log
        self._decide = decider.decide
        self._elector = elector
        self._restorer = restorer
        self._transport = transport
        self._settings = settings
        self._configs = Configs(settings)
        self.begin_term()

    def begin_term(self) -> None:
        self._usage = UsageBoard()
        self._leases = LeaseBoard(asyncio.get_running_loop().time)

    def add_routes(self, routes: Routes, require_leadership: Callable[[], object]) -> None:
        def add(method: Unary[Request, Response], handle: Callable[[Request], Awaitable[Response]]) -> None:
            async def handle_as_leader(request: Request) -> Response:
                require_leadership()
                check_call(method, self._log.image.cluster_version)
                if self._log.image.pending_restore is not None and method not in _SERVED_IN_A_RESTORE:
                    raise not_controller()
                return await handle(request)

            routes.add_unary(method, handle_as_leader)

        add(methods.LATEST_OFFSET, self._latest_offset)
        add(methods.CREATE_TOPICS, self._create_topics)
        add(methods.ADD_PARTITIONS, self._add_partitions)
        add(methods.DELETE_TOPICS, self._delete_topics)
        add(methods.ALLOCATE_PRODUCER_IDS, self._allocate_producer_ids)
        add(methods.ALTER_CONFIGS, self._alter_configs)
        add(methods.ALTER_ACCESS, self._alter_access)
        add(methods.SWAP_USAGE, self._swap_usage)
        add(methods.LEASE_GATEWAY, self._lease_gateway)
        add(methods.REPORT_CLIENTS, self._report_clients)
        add(methods.ALTER_ISR, self._alter_isr)
        add(methods.REPORT_DAMAGE, self._report_damage)
        add(methods.ELECT_LEADERS, self._elect_leaders)
        add(methods.REASSIGN, self._reassign)
        add(methods.DRAIN, self._drain)
        add(methods.STEER, self._steer)
        add(methods.NOTE_ACTION, self._note_action)
        add(methods.DESCRIBE_QUORUM, self._describe_quorum)
        add(methods.FINALIZE_VERSION, self._finalize_version)
        add(methods.REPORT_LOGS, self._restorer.note_report)
        add(methods.RESUME_RESTORE, self._restorer.resume)
        routes.add_unary(methods.DESCRIBE_VERSIONS, self._describe_versions)

    async def _latest_offset(self, request: calls.LatestOffsetRequest) -> calls.LatestOffsetResponse:
        return calls.LatestOffsetResponse(metadata_offset=self._log.image.offset)

    async def _create_topics(self, request: calls.CreateTopicsRequest) -> calls.CreateTopicsResponse:
        rule = partial(decide_create, configs=self._configs, request=request)
        cause = Cause.CAUSE_AUTO_CREATION if request.automatic else Cause.CAUSE_REQUEST
        results = await self._decide(rule, request.caller, cause)
        return calls.CreateTopicsResponse(metadata_offset=self._log.image.offset, results=results)

    async def _add_partitions(self, request: calls.AddPartitionsRequest) -> calls.AddPartitionsResponse:
        rule = partial(decide_add_partitions, configs=self._configs, request=request)
        outcomes = await self._decide(rule, request.caller, Cause.CAUSE_REQUEST)
        return calls.AddPartitionsResponse(metadata_offset=self._log.image.offset, outcomes=outcomes)

    async def _delete_topics(self, request: calls.DeleteTopicsRequest) -> calls.DeleteTopicsResponse:
        tenant = request.caller.tenant
        rule = partial(decide_delete, tenant=tenant, topic_ids=request.topic_ids, settings=self._settings)
        await self._decide(rule, request.caller, Cause.CAUSE_REQUEST)
        return calls.DeleteTopicsResponse(metadata_offset=self._log.image.offset)

    async def _allocate_producer_ids(
        self, request: calls.AllocateProducerIdsRequest
    ) -> calls.AllocateProducerIdsResponse:
        block = await self._decide(decide_allocate, request.caller, Cause.CAUSE_REQUEST)
        return calls.AllocateProducerIdsResponse(first_id=block.start, count=len(block))

    async def _alter_configs(self, request: calls.AlterConfigsRequest) -> calls.AlterConfigsResponse:
        rule = partial(decide_alter_configs, configs=self._configs, request=request)
        outcomes = await self._decide(rule, request.caller, Cause.CAUSE_REQUEST)
        return calls.AlterConfigsResponse(metadata_offset=self._log.image.offset, outcomes=outcomes)

    async def _alter_access(self, request: calls.AlterAccessRequest) -> calls.AlterAccessResponse:
        await self._decide(partial(decide_alter_access, wishes=request.records), request.caller, Cause.CAUSE_REQUEST)
        return calls.AlterAccessResponse(metadata_offset=self._log.image.offset)

    async def _swap_usage(self, request: calls.SwapUsageRequest) -> calls.SwapUsageResponse:
        return self._usage.swap(request)

    async def _lease_gateway(self, request: calls.LeaseGatewayRequest) -> calls.LeaseGatewayResponse:
        return self._leases.lease(request)

    async def _report_clients(self, request: calls.ReportClientsRequest) -> calls.ReportClientsResponse:
        self._leases.note(request)
        return calls.ReportClientsResponse()

    async def _alter_isr(self, request: calls.AlterIsrRequest) -> calls.AlterIsrResponse:
        rule = partial(
            decide_alter_isr, configs=self._configs, leader_id=request.broker_id, broker_epoch=request.broker_epoch
        )
        for cause, changes in (
            (Cause.CAUSE_REPLICA_LAGGING, [change for change in request.changes if change.leaving]),
            (Cause.CAUSE_REPLICA_CAUGHT_UP, [change for change in request.changes if change.joining]),
        ):
            await self._decide(partial(rule, changes=changes), node_caller(request.broker_id), cause)
        return calls.AlterIsrResponse()

    async def _report_damage(self, request: calls.ReportDamageRequest) -> calls.ReportDamageResponse:
        rule = partial(decide_drop_damaged, configs=self._configs, report=request)
        await self._decide(rule, node_caller(request.broker_id), Cause.CAUSE_REPLICA_DAMAGED)
        return calls.ReportDamageResponse()

    async def _elect_leaders(self, request: calls.ElectLeadersRequest) -> calls.ElectLeadersResponse:
        if request.unclean:
            outcomes = await self._elector.elect_best_log(request.partitions, request.caller, unclean=True)
        else:
            outcomes = await self._elector.elect_preferred(request.partitions, request.caller)
        return calls.ElectLeadersResponse(metadata_offset=self._log.image.offset, outcomes=outcomes)

    async def _reassign(self, request: calls.ReassignRequest) -> calls.ReassignResponse:
        rule = partial(decide_reassign, configs=self._configs, request=request)
        outcomes = await self._decide(rule, request.caller, Cause.CAUSE_REASSIGNMENT)
        return calls.ReassignResponse(metadata_offset=self._log.image.offset, outcomes=outcomes)

    async def _drain(self, request: calls.DrainRequest) -> calls.DrainResponse:
        rule = partial(decide_drain, configs=self._configs, request=request)
        await self._decide(rule, request.caller, Cause.CAUSE_DRAIN)
        return calls.DrainResponse(metadata_offset=self._log.image.offset)

    async def _steer(self, request: calls.SteerRequest) -> calls.SteerResponse:
        rule = partial(decide_steer, configs=self._configs, request=request)
        await self._decide(rule, request.caller, request.cause, reason=request.reason)
        return calls.SteerResponse(metadata_offset=self._log.image.offset)

    async def _note_action(self, request: calls.NoteActionRequest) -> calls.NoteActionResponse:
        await self._decide(partial(decide_note, action=request.action), request.caller, Cause.CAUSE_REQUEST)
        return calls.NoteActionResponse(metadata_offset=self._log.image.offset)

    async def _describe_quorum(self, request: calls.DescribeQuorumRequest) -> calls.DescribeQuorumResponse:
        raft = self._log.raft
        response = calls.DescribeQuorumResponse(
            leader_id=self._settings.node_id, term=raft.leading_term or 0, commit_index=raft.commit_index
        )
        for voter_id, address in sorted(self._settings.voters.items()):
            last_index, silent_s = raft.progress_of(voter_id)
            response.voters.add(id=voter_id, address=address, last_index=last_index, silent_ms=round(silent_s * 1000))
        return response

    async def _describe_versions(self, request: calls.DescribeVersionsRequest) -> calls.DescribeVersionsResponse:
        return calls.DescribeVersionsResponse(supported=encode_range(self._settings.cluster_versions))

    async def _finalize_version(self, request: calls.FinalizeVersionRequest) -> calls.FinalizeVersionResponse:
        voters = await ask_for_versions(self._transport, self._settings.voters)
        rule = partial(decide_finalize, version=request.version, voters=voters)
        await self._decide(rule, request.caller, Cause.CAUSE_UPGRADE)
        return calls.FinalizeVersionResponse(metadata_offset=self._log.image.offset)
