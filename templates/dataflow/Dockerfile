# One image is the Flex Template's launcher, Dataflow's worker and the CronJob's container.
# From the root of a checkout: docker build -f templates/dataflow/Dockerfile -t IMAGE .
FROM python:3.11-slim

# This tag must be the version of apache-beam in constraints.txt.
COPY --from=apache/beam_python3.11_sdk:2.78.0 /opt/apache/beam /opt/apache/beam
COPY --from=gcr.io/dataflow-templates-base/python311-template-launcher-base:latest \
    /opt/google/dataflow/python_template_launcher /opt/google/dataflow/python_template_launcher

COPY setup.py pyproject.toml constraints.txt README.md LICENSE /source/
COPY steelyard /source/steelyard
# Add the extras that your jobs use, and the packages that your own metrics import.
ARG EXTRAS=gcp
RUN pip install --no-cache-dir -c /source/constraints.txt "/source[${EXTRAS}]" && rm -r /source

COPY templates/dataflow/main.py /template/main.py
ENV FLEX_TEMPLATE_PYTHON_PY_FILE=/template/main.py
ENTRYPOINT ["/opt/apache/beam/boot"]
