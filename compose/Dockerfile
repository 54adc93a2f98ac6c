FROM python:3.13-slim AS build
WORKDIR /source
COPY pyproject.toml requirements-dev.txt README.md LICENSE ./
COPY engine engine
COPY workers workers
COPY schemas schemas
RUN python -m venv /opt/stackroll \
    && /opt/stackroll/bin/pip install --no-cache-dir --constraint requirements-dev.txt .

FROM python:3.13-slim
RUN useradd --uid 10001 --create-home stackroll
COPY --from=build /opt/stackroll /opt/stackroll
COPY compose/example_hook.py /opt/stackroll/
ENV PATH=/opt/stackroll/bin:$PATH STACKROLL_HOME=/home/stackroll/data
USER 10001
CMD ["stackroll", "--help"]
