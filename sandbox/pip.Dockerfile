# For packages that come from a registry.
ARG BASE=python:3.11-slim
FROM ${BASE}
USER 0
COPY requirements.txt /opt/hdsl/
RUN ["python3", "-m", "pip", "install", "--no-cache-dir", "--retries=1", "--target=/opt/hdsl/site", "--requirement=/opt/hdsl/requirements.txt"]
ENV PATH=/opt/hdsl/site/bin:${PATH}
USER 65534:65534
