"""Mutual TLS for gRPC, with the certificates that are current when each connection is made."""

import grpc

from headrace_core.security.certificates import Certificates


def channel_credentials(certificates: Certificates) -> grpc.ChannelCredentials:
    loaded = certificates.current()
    return grpc.ssl_channel_credentials(loaded.authorities, loaded.key, loaded.certificate)


def server_credentials(certificates: Certificates) -> grpc.ServerCredentials:
    served = certificates.current()

    def configuration() -> grpc.ServerCertificateConfiguration:
        return grpc.ssl_server_certificate_configuration([(served.key, served.certificate)], served.authorities)

    def configuration_if_changed() -> grpc.ServerCertificateConfiguration | None:
        nonlocal served
        before, served = served, certificates.current()
        return None if served is before else configuration()

    # The stubs lack the None that gRPC documents.
    return grpc.dynamic_ssl_server_credentials(configuration(), configuration_if_changed, True)  # type: ignore[arg-type]
