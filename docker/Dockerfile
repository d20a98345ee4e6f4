# The service image, for every role. Build it from the repository's root: docker build -f docker/Dockerfile -t headrace .
# Both images need the same Python at the same path. Compiling needs a C compiler in the first.
ARG BUILD_IMAGE=python:3.11-bookworm
ARG BASE_IMAGE=python:3.11-slim-bookworm

FROM ${BUILD_IMAGE} AS build
# What pip installs: the source, or else wheels from docker/wheels, with PACKAGE="--no-index headrace".
ARG PACKAGE=.
RUN python3 -m venv /opt/headrace
WORKDIR /source
COPY . .
RUN /opt/headrace/bin/pip install --no-cache-dir --constraint requirements.txt --find-links docker/wheels ${PACKAGE}
# Without a compiler the package installs all the same, and is several times slower.
RUN /opt/headrace/bin/python -P -c "from headrace_core import native; raise SystemExit(native.why_interpreted)"

FROM ${BASE_IMAGE}
# A new volume takes the owner of the directory that it covers.
RUN useradd --uid 10001 --user-group --home-dir /var/lib/headrace headrace \
    && install -d -o headrace -g headrace /var/lib/headrace /run/headrace /run/headrace-reader
COPY --from=build /opt/headrace /opt/headrace
ENV PATH=/opt/headrace/bin:${PATH} \
    HEADRACE_LOG_DIRS=/var/lib/headrace \
    HEADRACE_LOGGING_FORMAT=json
USER 10001:10001
# Process 1 loses a signal that it has no handler for yet. A blocked one waits until `headrace` is ready for it.
ENTRYPOINT ["env", "--block-signal=TERM", "headrace"]
CMD ["--help"]
