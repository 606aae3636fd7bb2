# The engine as a server for the Python package, built from this source. docs/laptops.md says how to run it.
ARG BASE=debian:12-slim

FROM $BASE AS build
WORKDIR /src
# The packages first, so that a change to the source does not fetch them again.
COPY scripts/setup.sh scripts/
RUN bash -ec 'source scripts/setup.sh; need_packages "${BUILD_PACKAGES[@]}"; need_llhttp'
COPY . .
RUN cmake --preset release -DCMAKE_BUILD_TYPE=Release -DCMAKE_C_FLAGS_RELEASE="-O2 -DNDEBUG" \
    && cmake --build build --target rollcage && strip build/rollcage

FROM $BASE
# This /usr is also the image `host`, so tasks on that have these programs.
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        ca-certificates git libarchive13 libcsv3 libcurl4 libjansson4 libsqlite3-0 libuv1 \
        passwd procps python3 tini uidmap \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --home-dir /var/lib/rollcage rollcage \
    && install -d -o rollcage -g rollcage -m 700 /var/lib/rollcage
COPY --from=build /src/build/rollcage /usr/local/bin/

USER 1000
ENV ROLLCAGE_HOME=/var/lib/rollcage
# Sandboxes' files cannot lie on the container's own overlay.
VOLUME /var/lib/rollcage
EXPOSE 7655 7656
ENTRYPOINT ["tini", "--", "rollcage"]
CMD ["serve", "--listen", "0.0.0.0:7655", "--ports", "0.0.0.0:7656", "--runs"]
