ARG PART=package

FROM BASE_IMAGE AS installed
ENV PATH=/opt/hub/venv/bin:$PATH HF_HOME=/opt/hub/cache HF_HUB_DISABLE_TELEMETRY=1 DO_NOT_TRACK=1
RUN --mount=type=bind,target=/source python3 -B /source/code/install.py
COPY code /opt/hub/code
WORKDIR /app

# What the package downloads as it loads stays in this image.
FROM installed AS package
COPY hub.json /opt/hub/
RUN python /opt/hub/code/listing.py
ENV HF_HUB_OFFLINE=1 HF_DATASETS_OFFLINE=1

FROM installed AS without-package
RUN pip uninstall --quiet --yes "$(cat /opt/hub/name)"

FROM $PART
