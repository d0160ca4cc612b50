# The operator, and with `python -m jvmpods_link.sidecar` each task pod's sidecar.
# Any Debian or Ubuntu image will do whose `python` is 3.11 or later and has pip.
ARG BASE_IMAGE=python:3.13-slim

FROM ${BASE_IMAGE} AS dependencies
ARG PIP_INDEX_URL
# Debian's static BusyBox runs its own applets without a PATH, which an image with no shell needs.
# nss_wrapper gives a task's user a passwd entry where the C library cannot ask the sidecar for one.
RUN apt-get update \
    && cd /tmp \
    && apt-get download busybox-static libnss-wrapper \
    && dpkg-deb --extract busybox-static_*.deb busybox \
    && install -D "$(find busybox -type f -path '*/bin/busybox')" /out/busybox \
    && install -m 644 busybox/usr/share/doc/busybox-static/copyright /out/busybox.copyright \
    && dpkg-deb --extract libnss-wrapper_*.deb nss \
    && install "$(find nss -type f -name 'libnss_wrapper.so*')" /out/libnss_wrapper.so \
    && install -m 644 nss/usr/share/doc/libnss-wrapper/copyright /out/libnss_wrapper.copyright \
    && rm -rf /var/lib/apt/lists/*
COPY pyproject.toml requirements-dev.txt /src/
# The lock file is only a constraint: the image gets the versions that the tests ran, and no Airflow.
# Bytecode that is checked by timestamp would go stale if a builder rounded the times as it copied.
RUN cd /src \
    && python -c 'import tomllib; p = tomllib.load(open("pyproject.toml", "rb"))["project"]; print(*p["dependencies"], *p["optional-dependencies"]["operator"], sep="\n")' > wanted.txt \
    && python -m venv --without-pip /opt/jvmpods \
    && python -m pip --python /opt/jvmpods/bin/python install --no-cache-dir --no-compile \
        --only-binary :all: --requirement wanted.txt --constraint requirements-dev.txt \
    && python -m compileall -q -j 0 --invalidation-mode unchecked-hash /opt/jvmpods/lib

FROM ${BASE_IMAGE} AS agent
# Slim images lack the folder in which the JDK's package registers its manual.
RUN mkdir -p /usr/share/man/man1 \
    && apt-get update \
    && apt-get install --yes --no-install-recommends default-jdk-headless \
    && rm -rf /var/lib/apt/lists/*
COPY scripts/build_agent.py /src/scripts/
COPY link/jvmpods_link/sidecar/agent/ /src/link/jvmpods_link/sidecar/agent/
RUN python /src/scripts/build_agent.py javac && mkdir /out && mv /src/link/jvmpods_link/sidecar/agent/*.jar /out/

FROM dependencies AS project
ARG PIP_INDEX_URL
COPY . /src/
COPY --from=agent /out/ /src/link/jvmpods_link/sidecar/agent/
# Under a root of its own, so that a change of our source makes one small layer.
RUN python -m pip --python /opt/jvmpods/bin/python install --no-cache-dir --no-compile \
        --no-deps --root /project /src \
    && python -m compileall -q --invalidation-mode unchecked-hash -s /project -p / /project/opt/jvmpods/lib

FROM ${BASE_IMAGE}
# Python's images ship the standard library without bytecode, and a read-only pod cannot keep any.
RUN python -m compileall -q -j 0 -x '/(site-packages|tests?|idlelib|turtledemo)/' \
        "$(python -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')"
COPY --from=dependencies /out/ /usr/local/lib/jvmpods/
COPY --from=dependencies /opt/jvmpods/ /opt/jvmpods/
ENV PATH=/opt/jvmpods/bin:$PATH PYTHONUNBUFFERED=1
USER 65532:65532
CMD ["python", "-m", "jvmpods_operator"]
COPY --from=project /project/opt/jvmpods/ /opt/jvmpods/
