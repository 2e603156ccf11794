FROM python:3.11-slim AS build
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
# No command loads these: the Kubernetes package's async half and generated API, and AWS's services other than those
# that give credentials, instance types and prices.
RUN uv pip uninstall --python /opt/capi-provider \
        aiohappyeyeballs aiohttp aiohttp-retry aiosignal frozenlist multidict propcache yarl \
    && set -- /opt/capi-provider/lib/python3*/site-packages \
    && rm -r "$1/kubernetes/aio" "$1/kubernetes/client/api" \
    && find "$1/kubernetes/client/models" -type f ! -name '__init__.*' -delete \
    && find "$1/botocore/data" -mindepth 1 -maxdepth 1 -type d \
        ! -name ec2 ! -name pricing ! -name sts ! -name 'sso*' ! -name signin -exec rm -r {} +
# The root file system is read-only at run time, so bytecode is made here, and holds whatever the files' times.
RUN python -m compileall -q -f --invalidation-mode unchecked-hash /opt/capi-provider/lib

FROM python:3.11-slim
COPY --from=build /opt/capi-provider /opt/capi-provider
ENV PATH=/opt/capi-provider/bin:$PATH PYTHONUNBUFFERED=1
# The base image has no bytecode for the standard library. This writes it for the modules that the server uses.
RUN python -c "import boto3, provider.cli.logs, provider.cli.main, provider.kube.client, provider.rpc.probes, \
provider.rpc.server, provider.scaling.writers"
USER 65532:65532
EXPOSE 8086 8087
ENTRYPOINT ["capi-provider"]
CMD ["serve"]
