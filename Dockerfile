FROM python:3.14-slim AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY gateway gateway
COPY config config
COPY policies policies
# The wheel's starter files are this folder's own, which may hold keys by now, so they are removed.
RUN python -m venv /opt/serpgate \
    && /opt/serpgate/bin/pip install --no-cache-dir \
        --constraint constraints.txt ".[mcp,otel,postgres,redis,tls]" \
    && /opt/serpgate/bin/pip uninstall --yes pip \
    && rm -r /opt/serpgate/lib/*/site-packages/gateway/starter

FROM python:3.14-slim
COPY --from=build /opt/serpgate /opt/serpgate
ENV PATH=/opt/serpgate/bin:$PATH
# No config is baked in: mount /app/config and /app/policies, or it refuses to start.
WORKDIR /app
RUN install --directory --owner 10001 --group 10001 /app/state
USER 10001:10001
# The history, counts and spending.
VOLUME /app/state
EXPOSE 8080
HEALTHCHECK --interval=15s --timeout=3s --start-period=10s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8080); c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["serpgate"]
CMD ["serve", "--listen", "0.0.0.0:8080"]
