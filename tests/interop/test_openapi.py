"""schemathesis makes up requests from the description that the daemon serves, and holds the replies against it.

$SCHEMATHESIS_SEED and $SCHEMATHESIS_EXAMPLES, the count for each operation, allow a wider search.
"""

import os
import subprocess
import sys
from multiprocessing.shared_memory import SharedMemory
from pathlib import Path

import schemathesis
from interop.server import ServerTest
from support.vision import swatch

# The schema cannot say what fits a model.
EXCLUDED_CHECKS = "positive_data_acceptance"


class OpenApi(ServerTest):
    def setUp(self):
        self.url = f"http://{self.http_address}/openapi.json"

    def search(self, *flags, **parameters):
        config = self.folder / "schemathesis.toml"
        pinned = [f'"path.{name}" = "{value}"' for name, value in parameters.items()]
        config.write_text("\n".join(["[parameters]", *pinned]))
        command = [Path(sys.executable).with_name("schemathesis"), "--config-file", config, "--no-color", "run"]
        command += [self.url, "--checks=all", f"--exclude-checks={EXCLUDED_CHECKS}", "--warnings=off"]
        command += ["--seed", os.environ.get("SCHEMATHESIS_SEED", "1"), "--generation-database=none"]
        command += ["--max-examples", os.environ.get("SCHEMATHESIS_EXAMPLES", "10"), "--suppress-health-check=all"]
        environment = os.environ | {
            "SCHEMATHESIS_HOOKS": str(Path(__file__).resolve().with_name("schemathesis_hooks.py"))
        }
        run = subprocess.run(
            [*command, *flags], cwd=self.folder, env=environment, capture_output=True, text=True, check=False
        )
        self.assertEqual(run.returncode, 0, run.stdout + run.stderr)
        self.assertRegex(run.stdout, r"\d{3} generated")

    def test_made_up_requests_to_a_model(self):
        self.search(
            "--phases=examples,coverage,fuzzing", "--exclude-operation-id=unloadModel", name="double", version="1"
        )

    def test_made_up_names(self):
        self.search("--phases=fuzzing", "--exclude-operation-id=unloadModel")

    def test_every_success_is_as_described(self):
        """Made-up requests seldom succeed, so each operation also gets one that does."""
        memory = SharedMemory(create=True, size=64)
        self.addCleanup(memory.unlink)
        self.addCleanup(memory.close)
        tensor = {"name": "x", "datatype": "FP32", "shape": [1, 4], "data": [1, 2, 3, "NaN"]}
        infer = {"inputs": [tensor], "id": "a"}
        photo = swatch([200, 0, 0])
        calls = {
            "infer": ("double", infer),
            "inferStream": ("double", infer),
            "classify": ("colour", photo),
            "detect": ("boxes", photo),
            "v1Predict": ("double", {"instances": [[1, 2, 3, 4]]}),
            "registerRegion": ("", {"key": f"/{memory.name}", "byte_size": 64}),
            "loadModel": ("spare", {}),
            "unloadModel": ("spare", {}),
            "consoleFile": ("style.css", None),
        }
        self.daemon.client.send("POST", "/v2/systemsharedmemory/unregister")
        operations = [result.ok() for result in schemathesis.openapi.from_url(self.url).get_all_operations()]
        operations.sort(key=lambda operation: operation.definition.raw["operationId"] != "registerRegion")
        for operation in operations:
            if "200" not in operation.definition.raw["responses"]:
                continue
            name, body = calls.get(operation.definition.raw["operationId"].removesuffix("OfVersion"), ("double", None))
            values = {"name": name, "version": "1", "region": "r"}
            options = {
                "path_parameters": {key: value for key, value in values.items() if f"{{{key}}}" in operation.path}
            }
            if body is not None:
                options |= {"body": body, "media_type": f"application/{'octet-stream' if body is photo else 'json'}"}
            with self.subTest(operation.label):
                response = operation.Case(**options).call_and_validate()
                self.assertEqual(response.status_code, 200, response.text)
