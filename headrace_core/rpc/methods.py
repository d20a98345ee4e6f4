"""Every method of `proto/`, typed. Callers and handlers both name a method by these constants."""

from headrace_core.generated import console_pb2 as console
from headrace_core.generated import controller_pb2 as controller
from headrace_core.generated import coordinator_pb2 as coordinator
from headrace_core.generated import data_plane_pb2 as data_plane
from headrace_core.generated import diskless_pb2 as diskless
from headrace_core.generated import gateway_pb2 as gateway
from headrace_core.generated import history_pb2 as history
from headrace_core.generated import node_pb2 as node
from headrace_core.generated import operations_pb2 as operations
from headrace_core.generated import raft_pb2 as raft
from headrace_core.rpc.transport import Streaming, Unary

DELIVER = Streaming("/headrace.v1.RaftService/Deliver", raft.DeliverRequest, raft.DeliverResponse)

_CONTROLLER = "/headrace.v1.ControllerService/"
TAIL = Streaming(_CONTROLLER + "Tail", controller.TailRequest, controller.TailResponse)
SESSION = Streaming(_CONTROLLER + "Session", controller.SessionRequest, controller.SessionResponse)
LATEST_OFFSET = Unary(_CONTROLLER + "LatestOffset", controller.LatestOffsetRequest, controller.LatestOffsetResponse)
CREATE_TOPICS = Unary(_CONTROLLER + "CreateTopics", controller.CreateTopicsRequest, controller.CreateTopicsResponse)
DELETE_TOPICS = Unary(_CONTROLLER + "DeleteTopics", controller.DeleteTopicsRequest, controller.DeleteTopicsResponse)
ALLOCATE_PRODUCER_IDS = Unary(
    _CONTROLLER + "AllocateProducerIds", controller.AllocateProducerIdsRequest, controller.AllocateProducerIdsResponse
)
ADD_PARTITIONS = Unary(_CONTROLLER + "AddPartitions", controller.AddPartitionsRequest, controller.AddPartitionsResponse)
ALTER_CONFIGS = Unary(_CONTROLLER + "AlterConfigs", controller.AlterConfigsRequest, controller.AlterConfigsResponse)
ALTER_ISR = Unary(_CONTROLLER + "AlterIsr", controller.AlterIsrRequest, controller.AlterIsrResponse)
REPORT_DAMAGE = Unary(_CONTROLLER + "ReportDamage", controller.ReportDamageRequest, controller.ReportDamageResponse)
ELECT_LEADERS = Unary(_CONTROLLER + "ElectLeaders", controller.ElectLeadersRequest, controller.ElectLeadersResponse)
REASSIGN = Unary(_CONTROLLER + "Reassign", controller.ReassignRequest, controller.ReassignResponse)
DRAIN = Unary(_CONTROLLER + "Drain", controller.DrainRequest, controller.DrainResponse)
DESCRIBE_QUORUM = Unary(
    _CONTROLLER + "DescribeQuorum", controller.DescribeQuorumRequest, controller.DescribeQuorumResponse
)
DESCRIBE_VERSIONS = Unary(
    _CONTROLLER + "DescribeVersions", controller.DescribeVersionsRequest, controller.DescribeVersionsResponse
)
FINALIZE_VERSION = Unary(
    _CONTROLLER + "FinalizeVersion", controller.FinalizeVersionRequest, controller.FinalizeVersionResponse
)
REPORT_LOGS = Unary(_CONTROLLER + "ReportLogs", controller.ReportLogsRequest, controller.ReportLogsResponse)
RESUME_RESTORE = Unary(_CONTROLLER + "ResumeRestore", controller.ResumeRestoreRequest, controller.ResumeRestoreResponse)
ALTER_ACCESS = Unary(_CONTROLLER + "AlterAccess", controller.AlterAccessRequest, controller.AlterAccessResponse)
SWAP_USAGE = Unary(_CONTROLLER + "SwapUsage", controller.SwapUsageRequest, controller.SwapUsageResponse)
LEASE_GATEWAY = Unary(_CONTROLLER + "LeaseGateway", controller.LeaseGatewayRequest, controller.LeaseGatewayResponse)
REPORT_CLIENTS = Unary(_CONTROLLER + "ReportClients", controller.ReportClientsRequest, controller.ReportClientsResponse)
STEER = Unary(_CONTROLLER + "Steer", controller.SteerRequest, controller.SteerResponse)
NOTE_ACTION = Unary(_CONTROLLER + "NoteAction", controller.NoteActionRequest, controller.NoteActionResponse)

_GATEWAY = "/headrace.v1.GatewayService/"
PROBE = Unary(_GATEWAY + "Probe", gateway.ProbeRequest, gateway.ProbeResponse)
COUNT_TRAFFIC = Unary(_GATEWAY + "CountTraffic", gateway.CountTrafficRequest, gateway.CountTrafficResponse)

_CONSOLE = "/headrace.v1.ConsoleGatewayService/"
LOG_IN = Unary(_CONSOLE + "LogIn", console.LogInRequest, console.LogInResponse)
ADMIT = Unary(_CONSOLE + "Admit", console.AdmitRequest, console.AdmitResponse)
BROWSE = Unary(_CONSOLE + "Browse", console.BrowseRequest, console.BrowseResponse)
WRITE_RECORD = Unary(_CONSOLE + "WriteRecord", console.WriteRecordRequest, console.WriteRecordResponse)
PLAN_RESET = Unary(_CONSOLE + "PlanReset", console.PlanResetRequest, console.PlanResetResponse)
RESET_OFFSETS = Unary(_CONSOLE + "ResetOffsets", console.ResetOffsetsRequest, console.ResetOffsetsResponse)

_OPERATIONS = "/headrace.v1.OperationsService/"
REPORT = Unary(_OPERATIONS + "Report", operations.ReportRequest, operations.ReportResponse)
BALANCE = Unary(_OPERATIONS + "Balance", operations.BalanceRequest, operations.BalanceResponse)

MEASURE_LOAD = Unary("/headrace.v1.NodeService/MeasureLoad", node.MeasureLoadRequest, node.MeasureLoadResponse)

READ_HISTORY = Unary("/headrace.v1.HistoryService/ReadHistory", history.ReadHistoryRequest, history.ReadHistoryResponse)

_DATA_PLANE = "/headrace.v1.DataPlaneService/"
APPEND = Streaming(_DATA_PLANE + "Append", data_plane.AppendRequest, data_plane.AppendResponse, carries_records=True)
READ = Streaming(_DATA_PLANE + "Read", data_plane.ReadRequest, data_plane.ReadResponse, carries_records=True)
LIST_OFFSETS = Unary(_DATA_PLANE + "ListOffsets", data_plane.ListOffsetsRequest, data_plane.ListOffsetsResponse)
FIND_EPOCH_ENDS = Unary(
    _DATA_PLANE + "FindEpochEnds", data_plane.FindEpochEndsRequest, data_plane.FindEpochEndsResponse
)
DESCRIBE_PRODUCERS = Unary(
    _DATA_PLANE + "DescribeProducers", data_plane.DescribeProducersRequest, data_plane.DescribeProducersResponse
)
TRIM = Unary(_DATA_PLANE + "Trim", data_plane.TrimRequest, data_plane.TrimResponse)
REPLICATE = Streaming(
    _DATA_PLANE + "Replicate", data_plane.ReplicateRequest, data_plane.ReplicateResponse, carries_records=True
)
DESCRIBE_REPLICAS = Unary(
    _DATA_PLANE + "DescribeReplicas", data_plane.DescribeReplicasRequest, data_plane.DescribeReplicasResponse
)

COORDINATE_GROUPS = Streaming(
    "/headrace.v1.GroupCoordinatorService/Coordinate", coordinator.CoordinateRequest, coordinator.CoordinateResponse
)
COORDINATE_TRANSACTIONS = Streaming(
    "/headrace.v1.TransactionCoordinatorService/Coordinate",
    coordinator.CoordinateRequest,
    coordinator.CoordinateResponse,
)
SEQUENCE = Streaming(
    "/headrace.v1.SequencerService/Coordinate", coordinator.CoordinateRequest, coordinator.CoordinateResponse
)

READ_OBJECT = Streaming(
    "/headrace.v1.ObjectCacheService/ReadObject",
    diskless.ReadObjectRequest,
    diskless.ReadObjectResponse,
    carries_records=True,
)
