FROM python:3.11-slim AS build
# The root file system is read-only at run time, so bytecode is made here, and holds whatever the files' times.
ENV UV_COMPILE_BYTECODE=1 PYC_INVALIDATION_MODE=UNCHECKED_HASH
WORKDIR /src
COPY requirements/runtime.txt ./
RUN pip install --no-cache-dir uv==0.13.15 \
    && python -m venv --without-pip /opt/capi-provider \
    && uv pip install --python /opt/capi-provider --only-binary :all: --no-deps --requirement runtime.txt
COPY pyproject.toml README.md ./
COPY examples examples
COPY provider provider
RUN uv pip install --python /opt/capi-provider --no-deps . \
    && uv pip check --python /opt/capi-provider

FROM python:3.11-slim
COPY --from=build /opt/capi-provider /opt/capi-provider
ENV PATH=/opt/capi-provider/bin:$PATH PYTHONUNBUFFERED=1
# The base image has no bytecode for the standard library. This writes it for the modules that the server uses.
RUN python -c "import boto3, provider.cli.logs, provider.cli.main, provider.rpc.probes, provider.rpc.server"
USER 65532:65532
EXPOSE 8086 8087
ENTRYPOINT ["capi-provider"]
CMD ["serve"]
