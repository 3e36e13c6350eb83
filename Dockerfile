# BASE_IMAGE needs Python 3.11 or later. If ./wheels holds wheels, the build uses those and no network.
ARG BASE_IMAGE=python:3.11-slim

FROM ${BASE_IMAGE} AS build
# torch's small CPU build. An empty TORCH_INDEX takes the default one, with CUDA.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_FIND_LINKS=/wheels PATH=/opt/venv/bin:$PATH
COPY wheels /wheels
COPY pyproject.toml /source/
# NumPy keeps its tests, because 2.2 imports numpy/_core/tests.
RUN python3 -m venv /opt/venv \
 && python -c "import tomllib; print(*tomllib.load(open('/source/pyproject.toml', 'rb'))['project']['dependencies'], 'hatchling', sep='\n')" > /required \
 && if ls /wheels/*.whl >/dev/null 2>&1; then export PIP_NO_INDEX=1; \
    elif [ -n "$TORCH_INDEX" ]; then pip install -q --index-url "$TORCH_INDEX" $(grep -E '^torch(vision|audio)?($|[<>=])' /required); fi \
 && pip install -q -r /required \
 && cd /opt/venv/lib/python3*/site-packages && rm -rf torch/include torch/test \
 && find . -path ./numpy -prune -o -type d -name tests -prune -exec rm -rf {} +
COPY . /source
RUN pip install -q --no-deps --no-build-isolation --no-index --target /opt/byzmesh /source

FROM ${BASE_IMAGE}
COPY --from=build /opt/venv /opt/venv
# A new volume takes the owner and mode of the folder that it is first mounted on.
RUN mkdir -p /byzmesh/run/agents /byzmesh/agent /byzmesh/data /byzmesh/runs && chown -R 10001:10001 /byzmesh
COPY --from=build /opt/byzmesh /opt/byzmesh
ENV PATH=/opt/byzmesh/bin:/opt/venv/bin:$PATH PYTHONPATH=/opt/byzmesh HOME=/tmp USER=byzmesh BYZMESH_DATA=/byzmesh/data \
    OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 PYTHONUNBUFFERED=1
USER 10001:10001
WORKDIR /byzmesh
ENTRYPOINT ["launch"]
