"""ApiVersions: lists the dispatch table."""

import re

from gateway.exchange import Api, Exchange
from gateway.protocol.generated import api_versions as wire
from headrace_core.errors import ErrorCode

_SOFTWARE_NAMED_FROM = 3
_FEATURE_LEVEL_0_FROM = 4
_TRANSACTIONS = "transaction.version"
_CLUSTER = "cluster.version"
_SOFTWARE_NAME = re.compile(r"[a-zA-Z0-9]([a-zA-Z0-9.-]*[a-zA-Z0-9])?")


def listing(others: list[Api]) -> Api:
    """The row of ApiVersions itself, which advertises that row and the `others`."""

    async def api_versions(request: wire.ApiVersionsRequest | None, exchange: Exchange) -> wire.ApiVersionsResponse:
        if request is None:
            exchange.version = 0  # The only form that every client can read.
            return wire.ApiVersionsResponse(error_code=ErrorCode.UNSUPPORTED_VERSION, api_keys=[_describe(own)])
        names = (request.client_software_name, request.client_software_version)
        if exchange.version >= _SOFTWARE_NAMED_FROM and not all(map(_SOFTWARE_NAME.fullmatch, names)):
            return wire.ApiVersionsResponse(error_code=ErrorCode.INVALID_REQUEST)
        lowest = 0 if exchange.version >= _FEATURE_LEVEL_0_FROM else 1  # Older clients cannot read a 0.
        cluster = exchange.session.cluster
        supported, finalized = cluster.settings.cluster_versions, cluster.view.image.cluster_version
        return wire.ApiVersionsResponse(
            api_keys=served,
            supported_features=[
                wire.SupportedFeatureKey(name=_CLUSTER, min_version=supported[0], max_version=supported[-1]),
                wire.SupportedFeatureKey(name=_TRANSACTIONS, min_version=lowest, max_version=2),
            ],
            finalized_features_epoch=finalized,  # It has to rise whenever they change.
            finalized_features=[
                wire.FinalizedFeatureKey(name=_CLUSTER, min_version_level=finalized, max_version_level=finalized),
                wire.FinalizedFeatureKey(name=_TRANSACTIONS, min_version_level=2, max_version_level=2),
            ],
        )

    own = Api(wire.API_KEY, wire.VERSIONS, wire.FLEXIBLE_FROM, wire.ApiVersionsRequest.read, api_versions)
    served = [_describe(api) for api in sorted([own, *others], key=lambda api: api.key)]
    return own


def _describe(api: Api) -> wire.ApiVersion:
    return wire.ApiVersion(api_key=api.key, min_version=api.advertised_from, max_version=api.max_version)
