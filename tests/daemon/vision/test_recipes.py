"""The tensor that an image becomes, by each source of a recipe. The models give it back."""

import numpy as np
from support.daemon import Refused
from support.onnx_writer import Graph
from support.serving import ServingTest
from support.vision import PICTURE, SIDE, infer_images, install, mirror_model, plain, png, tflite_mean_model

IMAGENET = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
CLIP = np.array([0.48145466, 0.4578275, 0.40821073]), np.array([0.26862954, 0.26130258, 0.27577711])
OPEN = mirror_model(("N", "C", "H", "W"), name="pixel_values")


def noise(width, height):
    return np.random.default_rng(width).integers(0, 256, (height, width, 3))


def centre(pixels, width=SIDE, height=SIDE):
    top, left = (pixels.shape[0] - height) // 2, (pixels.shape[1] - width) // 2
    return pixels[top : top + height, left : left + width]


def normalised(pixels, mean, std):
    return (pixels / 255 - mean) / std


class RecipeTest(ServingTest):
    def check(self, pixels, wanted, name="x", channels_first=True, tolerance=1e-5):
        """Each picture has the size to which it is resized, so that `wanted` needs no filter."""
        (tensor,) = infer_images(self.client, "m", [png(pixels)], name=name)
        np.testing.assert_allclose(tensor.transpose(1, 2, 0) if channels_first else tensor, wanted, 1e-5, tolerance)


class Setting(RecipeTest):
    def test_bytes_need_no_recipe_in_either_layout(self):
        for shape in [("N", SIDE, SIDE, 3), ("N", 3, SIDE, SIDE)]:
            install(self.daemon, "m", mirror_model(shape, np.uint8))
            self.check(PICTURE, PICTURE, channels_first=shape[1] == 3)

    def test_floats_without_a_hint_name_the_setting_and_the_presets(self):
        install(self.daemon, "m", mirror_model())
        with self.refusal(400, "invalid", '"image"', "inferd.json", '"imagenet"', '"inception"', '"yolo"') as caught:
            infer_images(self.client, "m", [png(PICTURE)])
        self.assertIn(self.client.get("/v2/models/m")["image"]["error"], str(caught.exception))

    def test_the_presets(self):
        low, larger = noise(SIDE, SIDE // 2), noise(15, int(SIDE / 0.875))
        for preset, pixels, wanted in [
            ("imagenet", larger, normalised(centre(larger), *IMAGENET)),
            ("clip", noise(14, SIDE), normalised(centre(noise(14, SIDE)), *CLIP)),
            ("inception", PICTURE, PICTURE / 127.5 - 1),
            ("caffe", PICTURE, PICTURE[..., ::-1] - [103.939, 116.779, 123.68]),
            ("yolo", low, np.pad(low, [(2, 2), (0, 0), (0, 0)], constant_values=114) / 255),
            ("unit", PICTURE, PICTURE / 255),
            ("raw", PICTURE, PICTURE),
        ]:
            with self.subTest(preset):
                install(self.daemon, "m", mirror_model(), image=preset)
                self.check(pixels, wanted, tolerance=3e-5)

    def test_keys_override_a_preset_wherever_it_stands(self):
        setting = {"resize": 12, "color": "bgr", "range": [0, 255], "mean": [1, 2, 3], "std": 2, "preset": "yolo"}
        install(self.daemon, "m", mirror_model(), image=setting)
        self.check(noise(12, 20), (centre(noise(12, 20))[..., ::-1] - [1, 2, 3]) / 2)

    def test_alpha_is_dropped_unless_there_is_a_background(self):
        drawing = np.dstack([PICTURE, 255 * np.eye(SIDE)])
        for setting, behind in [({}, PICTURE), ({"background": 200}, 200), ({"background": [1, 2, 3]}, [1, 2, 3])]:
            install(self.daemon, "m", mirror_model(dtype=np.uint8), image=setting)
            self.check(drawing, np.where(drawing[..., 3:], PICTURE, behind))
        for mistake in (256, -1, 0.5, "white", [1, 2]):
            with self.assertRaisesRegex(Refused, "a grey from 0 to 255, or"):
                install(self.daemon, "m", mirror_model(dtype=np.uint8), image={"background": mistake})

    def test_an_open_size_is_chosen(self):
        setting = {"width": 6, "height": 4, "layout": "nhwc", "range": [1, 0], "filter": "nearest"}
        install(self.daemon, "m", mirror_model(("N", "H", "W", "C")), image=setting)
        self.check(noise(18, 12), 1 - noise(18, 12)[1::3, 1::3] / 255, channels_first=False)
        install(self.daemon, "m", mirror_model(("N", "H", "W", 3), np.uint8))
        self.assertIsNone(self.client.get("/v2/models/m")["image"]["width"])
        with self.refusal(400, "invalid", "any size", '"width"'):
            self.check(PICTURE, None)

    def test_grey_and_half_precision(self):
        install(self.daemon, "m", mirror_model(("N", 1, SIDE, SIDE), np.float16), image="raw")
        self.check(PICTURE, PICTURE @ [[0.299], [0.587], [0.114]], tolerance=0.51)

    def test_a_quantised_input_is_normalised_and_then_quantised(self):
        graph = Graph()
        x = graph.input("x", np.int8, ("N", SIDE, SIDE, 3))
        graph.output(graph.node("DequantizeLinear", x, np.float32(0.02), np.int8(-14), outputs="y"))
        install(self.daemon, "m", graph.to_bytes(), image={"preset": "imagenet", "fit": "stretch"})
        self.check(PICTURE, normalised(PICTURE, *IMAGENET), channels_first=False, tolerance=0.0101)
        install(self.daemon, "m", graph.to_bytes())
        with self.refusal(400, "invalid", "INT8", '"image"'):
            self.check(PICTURE, None)

    def test_a_mistake_fails_the_load_with_its_line(self):
        floats, grey = mirror_model(), mirror_model(("N", 1, SIDE, SIDE))
        for model, setting, words in [
            (floats, "imagenett", 'did you mean "imagenet"'),
            (floats, {"prest": "raw"}, 'did you mean "preset"'),
            (floats, {"preset": "raw", "fit": "cover"}, "stretch, crop, letterbox"),
            (floats, {"mean": 0.5}, 'need the "range"'),
            (floats, {"range": [0, 1], "std": [1, 0, 1]}, "above 0"),
            (floats, {"range": [0, 1], "mean": [1, 2]}, "each of 3 channels"),
            (floats, {"range": [1, 1]}, "what black and white become"),
            (floats, {"preset": "raw", "pad": 256}, "a grey from 0 to 255"),
            (floats, {"preset": "raw", "max_overlap": 45}, "up to 1"),
            (floats, {"preset": "raw", "width": 9}, "width of 9 contradicts"),
            (floats, {"preset": "raw", "layout": "nhwc"}, '"layout" contradicts'),
            (floats, {"preset": "raw", "fit": "letterbox", "resize": 9}, '"resize" goes only'),
            (floats, {"preset": "raw", "output": "z"}, '"output" names'),
            (floats, {"preset": "raw", "boxes": "ssd"}, '"boxes" names'),
            (floats, {"fit": "crop"}, "nothing tells how pixels"),
            (grey, "imagenet", "is grey"),
            (mirror_model(dtype=np.uint8), "unit", "rounded away"),
            (mirror_model(("N", 4)), "raw", "1 or 3 channels"),
        ]:
            with self.subTest(setting), self.assertRaises(Refused) as caught:
                install(self.daemon, "bad", model, image=setting)
            self.assertIn("inferd.json:1: ", str(caught.exception))
            self.assertIn(words, str(caught.exception))


class HuggingFace(RecipeTest):
    def serve(self, kind, setting=None, **config):
        config = {"image_processor_type": f"{kind}ImageProcessor", **config}
        install(self.daemon, "m", OPEN, {"preprocessor_config.json": config}, setting)

    def check(self, pixels, wanted):
        super().check(pixels, wanted, "pixel_values")

    def test_each_class_resizes_by_its_own_rule(self):
        crop = {"crop_size": {"height": 6, "width": SIDE}}
        for kind, config, size, cut in [
            ("ViT", {"size": SIDE}, (8, 8), (8, 8)),
            ("ViT", {"size": {"height": 5, "width": 7}, **crop}, (7, 5), (7, 5)),
            ("ViT", {"size": [5, 7]}, (7, 5), (7, 5)),
            ("Segformer", {"size": 9, "do_center_crop": True, **crop}, (9, 9), (9, 9)),
            ("DeiT", {"size": 11, **crop}, (11, 11), (8, 6)),
            ("CLIP", {"size": 10, **crop}, (10, 17), (8, 6)),
            ("MobileNetV2", {"size": {"shortest_edge": 10}, "crop_size": 8}, (15, 10), (8, 8)),
            ("ConvNext", {"size": 8, "crop_pct": 0.7}, (16, 11), (8, 8)),
            ("ConvNext", {"size": {"shortest_edge": 14}, "crop_pct": None}, (16, 20), (14, 14)),
            ("PoolFormer", {"size": 9, **crop}, (13, 10), (8, 6)),
            ("Levit", {"size": 14, **crop}, (19, 16), (8, 6)),
        ]:
            with self.subTest(kind=kind, config=config):
                self.serve(kind, **config, do_rescale=False, do_normalize=False)
                self.check(noise(*size), centre(noise(*size), *cut))

    def test_convnext_stretches_from_384_up(self):
        self.serve("ConvNext", size=384, resample=0, do_rescale=False, do_normalize=False)
        self.check(noise(128, 384), noise(128, 384).repeat(3, 1))

    def test_each_class_has_its_own_values(self):
        statistics = {"image_mean": [0.1, 0.2, 0.3], "image_std": 0.25}
        for kind, config, wanted in [
            ("ViT", {}, PICTURE / 127.5 - 1),
            ("CLIP", {}, normalised(PICTURE, *CLIP)),
            ("ViT", {**statistics, "rescale_factor": 0.01}, (PICTURE * 0.01 - [0.1, 0.2, 0.3]) * 4),
            ("MobileViT", statistics, PICTURE[..., ::-1] / 255),
            ("MobileViT", {"do_flip_channel_order": False}, PICTURE / 255),
            ("EfficientNet", {**statistics, "rescale_offset": True}, (PICTURE / 255 - 1 - [0.1, 0.2, 0.3]) * 16),
        ]:
            with self.subTest(kind=kind, config=config):
                self.serve(kind, size=SIDE, crop_size=SIDE, **config)
                self.check(PICTURE, wanted)

    def test_what_cannot_be_followed_is_named_and_tensors_are_served(self):
        for kind, config, words in [
            ("Detr", {}, "DetrImageProcessor"),
            ("CLIP", {"size": {"shortest_edge": 8, "longest_edge": 13}}, '"longest_edge"'),
            ("CLIP", {"do_center_crop": False}, "no crop follows"),
            ("ViT", {"resample": 5}, '"resample"'),
            ("ViT", {"do_resize": False}, '"do_resize"'),
            ("ViT", {"do_pad": True}, '"do_pad"'),
            ("ViT", {"do_normalize": "yes"}, '"do_normalize"'),
            ("ViT", {"rescale_factor": 0}, '"rescale_factor"'),
            ("ViT", {"image_mean": [0.5, 0.5]}, '"image_mean"'),
            ("ConvNext", {"size": {"height": 8, "width": 8}}, "lacks the shortest_edge"),
            ("ConvNext", {"size": 8, "do_center_crop": True, "crop_size": 8}, "ConvNeXt's own crop"),
            ("CLIP", {"crop_size": {"shortest_edge": 8}}, '"crop_size"'),
            ("ViT", {"size": "224"}, '"size"'),
            ("ViT", {"image_std": [1, 0, 1]}, '"image_std"'),
        ]:
            self.serve(kind, **config)
            with self.subTest(words), self.refusal(400, "invalid", "preprocessor_config.json", words, "inferd.json"):
                self.check(PICTURE, None)
            self.assertEqual(self.client.infer("m", {"pixel_values": np.ones((1, 3, 2, 2), np.float32)})["y"].sum(), 12)

    def test_the_setting_amends_the_file_or_takes_its_place(self):
        self.serve("ViT", {"color": "bgr"}, size=SIDE)
        self.check(PICTURE, PICTURE[..., ::-1] / 127.5 - 1)
        self.serve("Detr", {"preset": "unit", "width": SIDE, "height": SIDE})
        self.check(PICTURE, PICTURE / 255)


class Tflite(RecipeTest):
    def means(self, model, **options):
        install(self.daemon, "m", model, **options)
        (port,) = self.client.get("/v2/models/m")["outputs"]
        return infer_images(self.client, "m", [plain(31, 17, (10, 110, 250))], output=port["name"])[0]

    def test_the_metadata_normalises_unless_the_setting_does(self):
        model = tflite_mean_model(mean=[10, 20, 30], std=[2])
        np.testing.assert_allclose(self.means(model), [0, 45, 110], 1e-5, 1e-5)
        np.testing.assert_allclose(self.means(model, image="raw"), [10, 110, 250], 1e-5)

    def test_unsigned_bytes_are_the_pixels_and_signed_ones_are_quantised(self):
        self.assertEqual(
            self.means(tflite_mean_model(np.uint8, None, 0.5, 3, mean=[9], std=[9])).tolist(), [10, 110, 250]
        )
        self.assertEqual(
            self.means(tflite_mean_model(np.int8, None, 0.5, 3, mean=[10], std=[10])).tolist(), [3, 23, 51]
        )

    def test_signed_bytes_that_span_a_usual_range_need_no_recipe(self):
        for scale, zero_point in [(1 / 255, -128), (2 / 255, -1), (1, -128)]:
            self.assertEqual(self.means(tflite_mean_model(np.int8, None, scale, zero_point)).tolist(), [-118, -18, 122])
