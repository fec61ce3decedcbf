# From the repository's root: docker build -f ops/deploy/Dockerfile -t counterfoil .
FROM python:3.11-slim AS build
WORKDIR /opt/source
COPY pyproject.toml setup.py constraints.txt README.md ./
COPY front_door front_door
COPY ledger ledger
COPY projections projections
COPY producers producers
COPY workers workers
COPY ops ops
RUN python -m venv /opt/counterfoil
RUN /opt/counterfoil/bin/pip install --no-cache-dir -c constraints.txt ".[postgres]"

FROM python:3.11-slim
COPY --from=build /opt/counterfoil /opt/counterfoil
ENV PATH=/opt/counterfoil/bin:$PATH PYTHONUNBUFFERED=1
# For store.seal_key and store.archive.
RUN install -d -o 10001 -g 10001 /var/lib/counterfoil
RUN useradd --uid 10001 --no-create-home --home-dir /var/lib/counterfoil counterfoil
USER 10001
# Mount or copy counterfoil.yaml and the handlers here.
WORKDIR /project
EXPOSE 8450
ENTRYPOINT ["counterfoil"]
CMD ["work"]
