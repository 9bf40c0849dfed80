# From the repository's root: docker build -f deploy/Dockerfile -t ulimi .
FROM python:3.12-slim AS build
ARG EFFORT=normal
COPY pyproject.toml README.md LICENSE /source/
COPY src /source/src
RUN python -m venv /opt/ulimi/venv && /opt/ulimi/venv/bin/pip install --no-cache-dir "/source[serve]"
RUN ULIMI_CACHE=/opt/ulimi/cache /opt/ulimi/venv/bin/ulimi download --effort "$EFFORT"

FROM python:3.12-slim
ARG EFFORT=normal
COPY --from=build /opt/ulimi /opt/ulimi
ENV PATH=/opt/ulimi/venv/bin:$PATH \
    HF_HUB_OFFLINE=1 \
    ULIMI_CACHE=/opt/ulimi/cache \
    ULIMI_EFFORT=$EFFORT \
    ULIMI_HOST=0.0.0.0 \
    ULIMI_LOG_FORMAT=json
USER 65534:65534
EXPOSE 8000 9092
HEALTHCHECK --start-period=60s CMD ["python", "-c", "import http.client as h, os; c = h.HTTPConnection('127.0.0.1', int(os.environ.get('ULIMI_PORT', 8000))); c.request('GET', '/readyz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["ulimi"]
CMD ["serve"]
