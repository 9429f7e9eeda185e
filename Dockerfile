# Any Debian-like image with Python 3.11 or newer and pip will do.
ARG BASE=python:3.13-slim

FROM $BASE AS build
RUN pip install --no-cache-dir uv
WORKDIR /source
COPY . .
# The lock file pins the versions; only what the server needs is installed.
RUN uv venv /opt/segboard \
    && uv pip install --python /opt/segboard --no-cache --compile-bytecode \
        --constraint requirements.lock .
# These libraries ship their own test suites.
RUN cd /opt/segboard/lib/*/site-packages \
    && find nibabel numba scipy -type d -name tests -prune -exec rm -r {} +

FROM $BASE
COPY --from=build /opt/segboard /opt/segboard
RUN useradd --system --uid 10001 --home-dir /data segboard \
    && install --directory --owner segboard --mode 700 /data /var/cache/segboard
ENV PATH=/opt/segboard/bin:$PATH \
    SEGBOARD_DATA_DIR=/data \
    NUMBA_CACHE_DIR=/var/cache/segboard
USER segboard
WORKDIR /data
# For the processor of the machine that builds. On another kind they are compiled again, at start.
RUN python -c "from segboard.scoring.warm_up import warm_up; warm_up()"
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["segboard"]
CMD ["serve", "--host", "0.0.0.0", "--port", "8000"]
