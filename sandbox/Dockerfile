# The image holds Python and a harness's packages. The guest program arrives on standard input, and
# hdsl sets the limits when it creates a container.
ARG BASE=python:3.11-slim
FROM ${BASE}
COPY kit /opt/hdsl
USER 65534:65534
