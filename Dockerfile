FROM python:3.14-slim

ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PYTHONUNBUFFERED=1
WORKDIR /src
COPY requirements.txt ./
RUN pip install -r requirements.txt
COPY pyproject.toml README.md ./
COPY app app
COPY migrations migrations
COPY static static
COPY templates templates
RUN pip install --no-deps . \
    && useradd --uid 10001 --create-home wardcast \
    && install -d -o wardcast -g wardcast -m 700 /data

USER 10001
WORKDIR /data
ENV WARDCAST_DATA_DIR=/data WARDCAST_LOG_FORMAT=json
VOLUME /data
EXPOSE 8000
# Not urllib, which would send this request through a configured proxy.
HEALTHCHECK --interval=30s --timeout=15s --start-period=60s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/readyz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["wardcast"]
CMD ["serve", "--host", "0.0.0.0"]
