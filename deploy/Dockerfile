# From the repository's root: docker build -f deploy/Dockerfile -t firstfault .
ARG PYTHON=3.11.16

# The full image has a compiler, for the dependencies that lack a wheel on Arm.
FROM python:${PYTHON}-bookworm AS build
WORKDIR /src
COPY . .
# Never the [grafana] extra, which replaces urllib3.
RUN python -m venv /opt/firstfault \
    && /opt/firstfault/bin/pip install --no-cache-dir --constraint constraints.txt ".[server]"

FROM python:${PYTHON}-slim-bookworm
COPY --from=build /opt/firstfault /opt/firstfault
# A new volume takes the owner of the folder that it is mounted on.
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /var/lib/firstfault firstfault \
    && install -d -o firstfault -g firstfault /var/lib/firstfault /export/dashboards /export/provisioning
ENV PATH=/opt/firstfault/bin:$PATH \
    FIRSTFAULT_DATA=/var/lib/firstfault \
    FIRSTFAULT_PORT=8470 \
    XDG_CACHE_HOME=/tmp/cache
USER 10001:10001
WORKDIR /var/lib/firstfault
EXPOSE 8470
# http.client, because urllib would go through any proxy that the environment names.
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s CMD ["python", "-c", "\
import http.client, os, sys; \
server = http.client.HTTPConnection('127.0.0.1', int(os.environ['FIRSTFAULT_PORT'])); \
server.request('GET', '/healthz'); \
answer = server.getresponse(); \
print(answer.read().decode()); \
sys.exit(answer.status != 200)"]
ENTRYPOINT ["firstfault"]
CMD ["serve"]
