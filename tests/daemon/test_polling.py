"""Poll mode: files that appear, change, break and go."""

import os
import shutil
import subprocess

from support.daemon import Refused, wait_until
from support.repository import (
    MIB,
    POLLING,
    RepositoryTest,
    answer_or_status,
    entries,
    factor_of,
    in_memory,
    look_up,
    put,
    reason,
    reload,
    table_bytes,
    table_model,
)
from support.serving import scaling_model

LEASING_FILE_SYSTEMS = ("ext2/ext3", "xfs", "btrfs", "f2fs", "tmpfs", "overlayfs")


class Polling(RepositoryTest):
    def setUp(self):
        self.start(*POLLING)

    def serve(self, path, factor, name="m"):
        put(self.models / path, scaling_model(factor))
        self.await_answer(factor_of, name, factor)

    def versions(self):
        return self.client.get("/v2/models/m")["versions"]

    def await_versions(self, *wanted):
        wait_until(lambda: self.versions() == [str(version) for version in wanted], f"versions {wanted}")

    def test_a_model_appears_changes_and_goes(self):
        self.serve("other.onnx", 9, "other")
        self.serve("m/1/model.onnx", 1)
        self.serve("m/1/model.onnx", 2)
        self.serve("m/2/model.onnx", 3)
        self.assertEqual(self.versions(), ["2"])
        shutil.rmtree(self.models / "m/2")
        self.await_answer(factor_of, "m", 2)
        shutil.rmtree(self.models / "m")
        self.await_answer(factor_of, "m", 404)
        self.assertEqual(entries(self.daemon, "m"), [])
        self.assertEqual(self.daemon.log().count("model 'other' version 1 loaded"), 1)

    def test_a_file_that_comes_long_after_its_folders_is_found(self):
        (self.models / "m/1").mkdir(parents=True)
        self.await_polls()
        self.serve("m/1/model.onnx", 1)

    def test_a_change_that_keeps_size_and_time_is_seen(self):
        self.serve("m.onnx", 1)
        path = self.models / "m.onnx"
        before = path.stat()
        with path.open("r+b") as file:
            file.write(scaling_model(2))

        def backdate():
            """Within one tick of the file system's clock, that would leave no trace."""
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
            return path.stat().st_ctime_ns != before.st_ctime_ns

        wait_until(backdate, "the clock to tick")
        self.await_answer(factor_of, "m", 2)

    def test_a_half_copied_model_is_never_ready(self):
        whole = table_model(5)
        put(self.models / "m/1/model.onnx", whole[: len(whole) // 2])
        self.await_reason("m", "failed to load")
        self.assertEqual(answer_or_status(look_up, self.client, "m"), 503)
        self.await_polls()
        self.assertEqual(self.daemon.log().count("failed to load"), 1)
        with (self.models / "m/1/model.onnx").open("ab") as file:
            file.write(whole[len(whole) // 2 :])
        self.await_answer(look_up, "m", 5)
        self.assertEqual(reason(self.daemon, "m"), "")

    def test_no_beginning_of_a_file_gives_another_answer(self):
        """Some beginnings are well-formed: those that end between two of the file's fields."""
        self.serve("m.onnx", 1)
        whole = scaling_model(2)
        for length in range(len(whole)):
            put(self.models / "m.onnx", whole[:length])
            with self.subTest(length), self.assertRaises(Refused):
                self.client.load("m")
        self.assertEqual(factor_of(self.client, "m"), 1)

    def test_a_broken_version_leaves_the_last_good_one(self):
        self.serve("m/1/model.onnx", 1)
        put(self.models / "m/2/model.onnx", scaling_model(2)[:-9])
        self.await_reason("m", "version 2")
        self.assertEqual(factor_of(self.client, "m"), 1)
        shutil.rmtree(self.models / "m/1")
        self.await_polls()
        self.assertEqual(factor_of(self.client, "m"), 1)
        self.serve("m/2/model.onnx", 2)

    def test_a_first_load_falls_back_on_a_lower_version(self):
        for version, model in ((1, scaling_model(1)), (2, scaling_model(2)), (3, b"junk")):
            put(self.daemon.home / f"m/{version}/model.onnx", model)
        (self.daemon.home / "m").rename(self.models / "m")
        self.await_answer(factor_of, "m", 2)
        self.assertIn("version 3", reason(self.daemon, "m"))

    def test_external_weights_may_be_missing_cut_short_and_replaced(self):
        put(self.models / "m/1/model.onnx", table_model(0, location="data/weights"))
        self.await_reason("m", "cannot open")
        weights = put(self.models / "m/1/data/weights", table_bytes(3)[:-4])
        self.await_reason("m", "cut short")
        self.assertEqual(answer_or_status(look_up, self.client, "m"), 503)
        put(weights, table_bytes(3))
        self.await_answer(look_up, "m", 3)
        put(weights, table_bytes(4)[:100])
        self.await_reason("m", "cut short")
        self.assertEqual(look_up(self.client, "m"), 3)
        put(weights, table_bytes(4))
        self.await_answer(look_up, "m", 4)

    def skip_if_writers_are_unseen(self):
        if subprocess.check_output(["stat", "-fc%T", self.models], text=True).strip() not in LEASING_FILE_SYSTEMS:
            self.skipTest("this file system does not tell of writers")

    def test_a_new_model_waits_for_the_copy_of_its_weights(self):
        self.skip_if_writers_are_unseen()
        weights = put(self.models / "m/1/weights", table_bytes(1))
        put(self.models / "m/1/model.onnx", table_model(0, location="weights"))
        self.await_answer(look_up, "m", 1)
        for factor, name in enumerate((".weights.Xy12ab", "weights.6eF5b5da", "weights_.gstmp"), 2):
            with weights.with_name(name).open("wb", buffering=0) as draft:
                put(self.models / "m/1/model.onnx", table_model(0, MIB >> factor, "weights"))
                self.await_reason("m", "about to be replaced")
                draft.write(table_bytes(factor, MIB >> factor))
                weights.with_name(name).replace(weights)
            self.await_answer(look_up, "m", factor)

    def test_the_beginning_of_a_config_is_not_taken_for_the_whole(self):
        self.skip_if_writers_are_unseen()
        put(self.models / "m/1/model.onnx", scaling_model(2))
        self.await_answer(factor_of, "m", 2)
        with (self.models / "m/config.pbtxt").open("wb", buffering=0) as config:
            config.write(b"max_batch_size: 1")
            self.await_reason("m", "config.pbtxt is still open for writing")
            self.assertEqual(self.client.get("/v2/models/m/config")["max_batch_size"], 32)
            config.write(b"6")
        wait_until(lambda: self.client.get("/v2/models/m/config")["max_batch_size"] == 16, "the whole config")

    def test_a_model_and_weights_that_land_apart_end_as_a_pair(self):
        weights = put(self.models / "m/1/data/weights", table_bytes(1))
        put(self.models / "m/1/model.onnx", table_model(0, location="data/weights"))
        self.await_answer(look_up, "m", 1)
        put(self.models / "m/1/model.onnx", table_model(0, 64, "data/weights"))
        self.await_polls()
        put(weights, table_bytes(2, 64))
        self.await_answer(look_up, "m", 2)

    def test_a_model_that_comes_alone_waits_for_its_weights(self):
        model, weights = self.models / "m/1/model.onnx", self.models / "m/1/weights"

        def is_held_back():
            """A daemon that is slow to look finds the wait already over."""
            put(model, model.read_bytes())
            self.await_polls()
            return "have not all been replaced; waiting for the rest" in self.daemon.log()

        put(weights, table_bytes(1, 64))
        put(model, table_model(0, 64, "weights"))
        self.await_answer(look_up, "m", 1)
        self.await_polls()
        wait_until(is_held_back, "the new model to be held back")
        self.assertEqual(look_up(self.client, "m"), 1)
        put(weights, table_bytes(2, 64))
        self.await_answer(look_up, "m", 2)
        self.assertIn("model 'm' waits for its files", self.daemon.log())

    def test_neither_a_request_nor_a_reload_reads_half_written_weights(self):
        self.start("--model-control-mode", "explicit")
        self.skip_if_writers_are_unseen()
        put(self.models / "cold/inferd.json", {"idle_lifetime": "1ms"})
        for name, ask, meanwhile in (("cold", look_up, 503), ("warm", self.reload_and_look_up, 3)):
            weights = put(self.models / name / "1/weights", table_bytes(3))
            self.daemon.load(name, table_model(0, location="weights"))
            wait_until(lambda: "cold" not in in_memory(self.daemon), "the eviction")
            with weights.open("r+b", buffering=0) as file:
                file.write(table_bytes(4, MIB // 2))
                self.assertEqual(answer_or_status(ask, self.client, name), meanwhile)
                file.write(table_bytes(4, MIB // 2))
            self.assertEqual(ask(self.client, name), 4)

    def reload_and_look_up(self, client, name):
        reload(self.daemon)
        return look_up(client, name)

    def test_a_file_of_full_size_waits_for_its_writer(self):
        self.skip_if_writers_are_unseen()
        weights = put(self.models / "m/1/weights", table_bytes(3))
        put(self.models / "m/1/model.onnx", table_model(0, location="weights"))
        self.await_answer(look_up, "m", 3)
        with weights.open("r+b", buffering=0) as file:
            file.write(table_bytes(4, MIB // 2))
            self.await_reason("m", "open for writing")
            self.assertEqual(look_up(self.client, "m"), 3)
            file.write(table_bytes(4, MIB // 2))
            self.await_polls()
        self.await_answer(look_up, "m", 4)

        with weights.open("wb", buffering=0) as file:
            file.truncate(MIB)
            with self.assertRaisesRegex(Refused, "open for writing"):
                self.client.load("m")
            file.write(table_bytes(5))
        self.await_answer(look_up, "m", 5)

    def test_a_model_file_that_goes_from_its_folder_unloads_nothing(self):
        self.serve("m/1/model.onnx", 1)
        (self.models / "m/1/model.onnx").unlink()
        self.await_polls()
        self.assertEqual(factor_of(self.client, "m"), 1)
        self.assertIn("model.onnx", reason(self.daemon, "m"))

    def test_a_linked_folder_that_is_out_of_reach_unloads_nothing(self):
        volume, away = self.daemon.home / "volume", self.daemon.home / "away"
        put(volume / "1/model.onnx", scaling_model(1))
        (self.models / "m").symlink_to(volume)
        self.await_answer(factor_of, "m", 1)
        volume.rename(away)
        self.await_polls()
        self.assertEqual(factor_of(self.client, "m"), 1)
        (self.models / "m").unlink()
        self.await_answer(factor_of, "m", 404)

    def test_a_version_that_cannot_be_looked_into_does_not_give_way_to_a_lower_one(self):
        self.serve("m/1/model.onnx", 1)
        volume = put(self.daemon.home / "volume/model.onnx", scaling_model(2)).parent
        (self.models / "m/2").symlink_to(volume)
        self.await_answer(factor_of, "m", 2)
        (self.models / "m/.loop").symlink_to("2")  # a fault that even root meets
        (self.models / "m/.loop").replace(self.models / "m/2")
        self.await_polls()
        self.assertEqual(factor_of(self.client, "m"), 2)

    def test_a_missing_unreadable_or_empty_repository_unloads_nothing(self):
        failing, away = self.daemon.home / "failing", self.daemon.home / "away"
        failing.mkdir()
        self.start(*POLLING, "--model-repository", failing)
        put(failing / "m/1/model.onnx", scaling_model(7))
        self.await_answer(factor_of, "m", 7)
        mishaps = {
            "missing": lambda: failing.rename(away),
            "no folder": lambda: failing.write_text("a file"),
            "empty": lambda: (failing.unlink(), failing.mkdir()),
            "unreadable": lambda: (failing.rmdir(), away.rename(failing), failing.chmod(0)),
        }
        self.addCleanup(failing.chmod, 0o700)
        for name, befall in mishaps.items():
            befall()
            self.await_polls()
            self.assertEqual(factor_of(self.client, "m"), 7, name)
        failing.chmod(0o700)
        wait_until(lambda: not reason(self.daemon, "m"), "the fault to pass")

    def test_a_volume_that_swaps_a_link_swaps_model_and_weights_together(self):
        folder = self.models / "m"
        for factor in (1, 2, 3):
            put(folder / f"..{factor}/weights", table_bytes(factor, factor * 64))
            put(folder / f"..{factor}/model.onnx", table_model(0, factor * 64, "weights"))
            (folder / "..draft").symlink_to(f"..{factor}")
            (folder / "..draft").replace(folder / "..data")
            for name in ("weights", "model.onnx") if factor == 1 else ():
                (folder / name).symlink_to(f"..data/{name}")
            shutil.rmtree(folder / f"..{factor - 1}", ignore_errors=True)
            self.await_answer(look_up, "m", factor)

    def test_the_policy_chooses_the_versions(self):
        for version in (1, 2, 5):
            self.serve(f"m/{version}/model.onnx", version)
        for policy, versions in (("all", (5, 2, 1)), ([1, 2], (2, 1)), ({"latest": 2}, (5, 2))):
            put(self.models / "m/inferd.json", {"versions": policy})
            self.await_versions(*versions)
            self.assertEqual(factor_of(self.client, "m"), versions[0])
            for version in (1, 2, 5):
                answer = answer_or_status(factor_of, self.client, "m", version=version)
                self.assertEqual(answer, version if version in versions else 404)
        self.assertEqual([entry["version"] for entry in entries(self.daemon, "m")], ["5", "2"])
        self.assertEqual(self.client.get("/v2/models")["models"], ["m"])
        self.assertEqual(self.client.get("/v2/models/m/versions/2")["versions"], ["2"])

        served = self.client.stats("m")["inference_count"]
        put(self.models / "m/6/model.onnx", scaling_model(6))
        self.await_versions(6, 5)
        counts = [entry["inference_count"] for entry in self.client.get("/v2/models/m/stats")["model_stats"]]
        self.assertEqual(counts, [0, served])  # version 5 was not loaded again

    def test_whole_numbers_may_have_a_point(self):
        for version in (1, 2):
            self.serve(f"m/{version}/model.onnx", version)
        put(self.models / "m/inferd.json", {"versions": [1.0], "max_batch_rows": 8.0, "warm_up": [{"x": [2.0, 4.0]}]})
        self.await_versions(1)
        put(self.models / "m/inferd.json", {"versions": [2.5]})
        self.await_reason("m", "not 2.5")

    def test_bad_settings_keep_the_model_as_it_was(self):
        self.serve("m/1/model.onnx", 1)
        for settings, words in (({"pined": True}, "inferd.json:2"), ({"versions": [4]}, "version 4 has no model")):
            put(self.models / "m/inferd.json", settings)
            self.await_reason("m", words)
            self.assertEqual(factor_of(self.client, "m"), 1)

    def test_an_unloaded_model_stays_so_until_its_files_change(self):
        self.serve("m.onnx", 1)
        self.client.unload("m")
        self.await_polls()
        self.assertEqual(answer_or_status(factor_of, self.client, "m"), 404)
        self.serve("m.onnx", 2)


class Defaults(RepositoryTest):
    def test_polling_is_the_default_and_follows_a_loose_file(self):
        self.start()
        path = put(self.daemon.home / "loose.onnx", scaling_model(1))
        self.start(path, "--repository-poll-secs", "10ms", repository=False)
        put(path, scaling_model(2))
        self.await_answer(factor_of, "loose", 2)
        path.unlink()
        self.await_reason("loose", "No such file")
        self.assertEqual(factor_of(self.client, "loose"), 2)

    def test_a_linked_model_needs_its_weights_linked_too(self):
        self.start()
        weights = put(self.daemon.home / "store/weights", table_bytes(2))
        (self.models / "m.onnx").symlink_to(put(weights.with_name("m.onnx"), table_model(0, location="weights")))
        with self.assertRaisesRegex(Refused, "link this file beside it too"):
            self.client.load("m")
        (self.models / "weights").symlink_to(weights)
        self.client.load("m")
        self.assertEqual(look_up(self.client, "m"), 2)

    def test_a_hugging_face_cache_loads_through_its_links(self):
        self.start()
        cache = self.daemon.home / "models--owner--name"
        folder = cache / "snapshots/0123abcd/onnx"
        folder.mkdir(parents=True)
        files = {"model.onnx": table_model(0, location="model.onnx_data"), "model.onnx_data": table_bytes(6)}
        for number, (name, content) in enumerate(files.items()):
            put(cache / f"blobs/{number:064x}", content)
            (folder / name).symlink_to(f"../../../blobs/{number:064x}")
        (self.models / "linked").symlink_to(folder)
        self.start(folder / "model.onnx", "--model-repository", self.models, repository=False)
        self.assertEqual([look_up(self.client, name) for name in ("onnx", "linked")], [6, 6])

        for number, name in reversed(list(enumerate(files))):  # into the store that a cache's models share
            blob = cache / f"blobs/{number:064x}"
            blob.unlink()
            blob.symlink_to(put(cache.parent / f"blobs/a{number}/a{number:063x}", files[name]))
            self.client.load("onnx")
            self.assertEqual(look_up(self.client, "onnx"), 6)

        (folder / "model.onnx_data").unlink()
        (folder / "model.onnx_data").symlink_to(put(cache.parent / "private", table_bytes(7)))
        for name in ("onnx", "linked"):
            with self.assertRaisesRegex(Refused, "a link leads out"):
                self.client.load(name)
