# tests/interop/image.py carries out these instructions without a container engine: keep them plain.
FROM python:3.11-slim AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /build
COPY requirements.txt requirements-dev.txt ./
RUN python -m venv --without-pip /opt/copilot \
 && python -m pip --python /opt/copilot/bin/python install --requirement requirements.txt dumb-init==1.2.5.post1

# Any of "browser", "bedrock" and "vertex", separated by commas. Their libraries' versions are in requirements-dev.txt.
ARG EXTRAS=""
COPY pyproject.toml README.md ./
COPY protos protos
COPY src src
RUN python -m pip --python /opt/copilot/bin/python install --constraint requirements-dev.txt ".${EXTRAS:+[$EXTRAS]}" \
 && mkdir /data

FROM python:3.11-slim
ARG EXTRAS=""
RUN case "$EXTRAS" in *browser*) \
    apt-get update && apt-get install --yes --no-install-recommends chromium && rm -rf /var/lib/apt/lists;; esac
COPY --from=build /opt/copilot /opt/copilot
# The only folder that is written to, and only with SQLite. Chromium also needs /tmp.
COPY --from=build --chown=10001:10001 /data /data
VOLUME /data
ENV PATH=/opt/copilot/bin:$PATH \
    WORKFLOW_COPILOT_LISTEN=0.0.0.0:50051 \
    WORKFLOW_COPILOT_DATABASE=sqlite:////data/copilot.sqlite3
USER 10001:10001
EXPOSE 50051
# The port opens once the database is migrated. This probe works with TLS too.
HEALTHCHECK --interval=5s --start-period=30s CMD ["bash", "-c", ": </dev/tcp/127.0.0.1/${WORKFLOW_COPILOT_LISTEN##*:}"]
# A worker that is stopped leaves its code sandbox behind. Without an init to reap it, that would stay as a zombie.
ENTRYPOINT ["dumb-init", "--", "workflow-copilot"]
CMD ["serve"]
