"""The Kubernetes and KServe files, against their schemas and against the daemon."""

import json
import os
import re
import subprocess
from pathlib import Path

from deployment.digits import MODEL, ROOT, ask
from soak.frame import scenario
from support.daemon import Daemon

FOLDER = ROOT / "packaging" / "kubernetes"


def validate(text):
    command = [os.environ["SCHEMA_PYTHON"], "-I", "-B", Path(__file__).with_name("validate_manifests.py")]
    return subprocess.run(command, input=text, capture_output=True, text=True)


def check_file(soak, name, mistakes):
    text = (FOLDER / name).read_text()
    verdict = validate(text)
    soak.expect(f"{name} fits its schemas", verdict.stderr[-2000:], "")
    for right, wrong in mistakes.items():
        soak.expect(f"and would not with '{wrong}'", validate(text.replace(right, wrong)).returncode, 1)
    return json.loads(verdict.stdout)


def run_container(soak, container):
    """With the container's arguments, but for the repository and the ports. Gives the metrics."""
    arguments = [re.sub(r"(?<=--model-repository=).*", str(MODEL.parent), word) for word in container["args"]]
    with Daemon(*arguments, "--http-port=0", "--grpc-port=0", repository=False) as daemon:
        soak.expect("the daemon serves with its arguments", ask(daemon.client))
        for probe in ("livenessProbe", "readinessProbe"):
            soak.expect(
                f"and answers its {probe}", all(daemon.client.get(container[probe]["httpGet"]["path"]).values())
            )
        return daemon.client.send("GET", "/metrics")[0].decode()


@scenario(limit_s=300)
def the_deployment_is_valid(soak):
    """With its service, autoscaler and disruption budget."""
    mistakes = {"periodSeconds: 2": "period: 2", "minReplicas: 2": "minReplicas: two"}
    documents = {document["kind"]: document for document in check_file(soak, "deployment.yaml", mistakes)}
    metrics = run_container(soak, documents["Deployment"]["spec"]["template"]["spec"]["containers"][0])
    name = documents["HorizontalPodAutoscaler"]["spec"]["metrics"][-1]["pods"]["metric"]["name"]
    soak.expect(f"and exports {name}", f"# TYPE {name} gauge" in metrics)


@scenario(limit_s=300)
def the_serving_runtime_is_valid(soak):
    """KServe's own members, and the container within."""
    mistakes = {"protocolVersions": "protocols", 'version: "1"': "version: 1", "containerPort": "port"}
    (runtime,) = check_file(soak, "serving-runtime.yaml", mistakes)
    run_container(soak, runtime["spec"]["containers"][0])
