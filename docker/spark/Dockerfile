# The service image with Java and Spark. Build that first, then: docker build -t headrace-spark docker/spark
ARG SERVICE_IMAGE=headrace
ARG JAVA_IMAGE=eclipse-temurin:17-jre

FROM ${JAVA_IMAGE} AS java

FROM ${SERVICE_IMAGE} AS build
# With "--no-index", pip takes everything from the folder wheels.
ARG PIP_OPTIONS=
USER root
COPY . /source
RUN pip install --no-cache-dir --requirement /source/requirements.txt --find-links /source/wheels ${PIP_OPTIONS}

FROM ${SERVICE_IMAGE}
COPY --from=java /opt/java/openjdk /opt/java/openjdk
COPY --from=build /opt/headrace /opt/headrace
ENV JAVA_HOME=/opt/java/openjdk
WORKDIR /var/lib/headrace
CMD ["audit", "--help"]
