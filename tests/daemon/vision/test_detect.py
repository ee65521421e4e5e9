"""detect reads SSD's and YOLO's outputs, and gives boxes in the upright original's pixels."""

import numpy as np
from support.serving import ServingTest
from support.vision import ask, canned_model, install, plain, with_properties

SIDE = 64
INPUT = (1, SIDE, SIDE, 3)
CELLS = 8 * 8 + 4 * 4 + 2 * 2
LABELS = {"labels.txt": "ant\nbee\ncow"}
WIDE = plain(256, 128)  # in a letterbox it is a quarter of the size, 16 pixels down

# Centre, size and the score of each class, in the tensor's pixels.
CANDIDATES = [
    (20, 30, 10, 8, 0.0, 0.9, 0.1),
    (21, 30, 10, 8, 0.0, 0.8, 0.0),  # the same bee again
    (21, 30, 10, 8, 0.7, 0.0, 0.0),  # but an ant there stays
    (60, 44, 16, 16, 0.0, 0.0, 0.5),  # over the image's corner
    (30, 6, 8, 8, 0.0, 0.0, 0.6),  # wholly on the padding
    (40, 30, 4, 4, 0.2, 0.0, 0.0),  # too weak
]
FOUND = [("bee", 0.9, [60, 40, 100, 72]), ("ant", 0.7, [64, 40, 104, 72]), ("cow", 0.5, [208, 80, 256, 128])]


def table(rows, n_rows, in_shares=False):
    """The rows, spread among others that score nothing."""
    whole = np.zeros((n_rows, len(rows[0])))
    whole[:, :4] = 5
    whole[np.linspace(n_rows - 1, 0, len(rows)).astype(int)] = rows
    whole[:, :4] /= SIDE if in_shares else 1
    return whole[None]


def yolov8(**options):
    return table(CANDIDATES, CELLS, **options).transpose(0, 2, 1)


def yolov5(n_rows=3 * CELLS, **options):
    return table([(*row[:4], 0.9, *np.divide(row[4:], 0.9)) for row in CANDIDATES], n_rows, **options)


def yolov10(**options):
    kept = [row for row in CANDIDATES if row != CANDIDATES[1]]
    rows = [(x - w / 2, y - h / 2, x + w / 2, y + h / 2, max(p), np.argmax(p)) for x, y, w, h, *p in kept]
    return table(rows, 30, **options)


SSD = {
    "boxes": [[[0.25, 0.5, 0.75, 1.1], [0, 0, 0.5, 0.25], [0, 0, 1, 1], [0, 0, 1, 1]]],  # top, left, bottom, right
    "classes": [[0, 1, 2, 2]],
    "scores": [[0.5, 1, 0.125, 0.9]],
    "count": [3],
}
SSD_FOUND = [("bee", 1, [0, 0, 64, 64]), ("ant", 0.5, [128, 32, 256, 96])]


class DetectTest(ServingTest):
    def serve(self, outputs, files=LABELS, setting=None):
        install(self.daemon, "m", canned_model(outputs, INPUT), files, setting)

    def found(self, query="", image=WIDE):
        return [
            (item["label"], round(item["score"], 4), [item["box"][key] for key in ("left", "top", "right", "bottom")])
            for item in ask(self.client, "m", f"detect{query}", image)["detections"]
        ]


class Ssd(DetectTest):
    def test_the_reply(self):
        self.serve(SSD)
        best = {"index": 1, "label": "bee", "score": 1, "box": {"left": 0, "top": 0, "right": 64, "bottom": 64}}
        wanted = {"model_name": "m", "model_version": "1", "width": 256, "height": 128, "detections": [best]}
        self.assertEqual(ask(self.client, "m", "detect?top=1", WIDE), wanted)
        self.assertEqual(self.client.get("/v2/models/m")["image"], {"task": "detect", "width": SIDE, "height": SIDE})

    def test_both_orders_of_the_outputs(self):
        for order in (["boxes", "classes", "scores", "count"], ["scores", "boxes", "count", "classes"]):
            self.serve({f"out{place}": SSD[role] for place, role in enumerate(order)})
            self.assertEqual(self.found(), SSD_FOUND)

    def test_classes_and_their_count_may_be_of_any_type(self):
        outputs = {**SSD, "classes": [[0, 2, 1, 1]], "scores": [[1, 1, 0, 0]], "boxes": [[[0, 0, 1, 1]] * 4]}
        for onnx_type in (2, 3, 4, 5, 6, 7, 10, 11, 12, 13, 16):  # every integer, and the other floats
            model = canned_model(outputs, INPUT, finish=lambda graph, x, to=onnx_type: graph.node("Cast", x, to=to))
            install(self.daemon, "m", model, LABELS)
            self.assertEqual(self.found(), [(label, 1, [0, 0, 256, 128]) for label in ("ant", "cow")])

    def test_a_score_may_equal_the_threshold_and_the_count_bounds_the_list(self):
        self.serve(SSD)
        for query, count in {"?threshold=1": 1, "?threshold=0.5": 2, "?threshold=0": 3, "?threshold=&top=": 2}.items():
            self.assertEqual(len(self.found(query)), count)
        for value in ("50", "-1", "nan", "0,5"):
            with self.connect() as client, self.refusal(400, "invalid", "'threshold'"):
                ask(client, "m", f"detect?threshold={value}")

    def test_labels_line_up_with_or_without_a_background(self):
        from_one = {"b": SSD["boxes"], "detection_classes": np.add(SSD["classes"], 1), "s": SSD["scores"], "n": [3]}
        for outputs in (SSD, from_one):
            for text in ("ant\nbee\ncow", "???\nant\nbee\ncow"):
                self.serve(outputs, {"labels.txt": text})
                self.assertEqual(self.found(), SSD_FOUND)
            self.serve(outputs, {"labels.txt": "0 background\n1 ant\n2 bee\n3 cow"})
            self.assertEqual([label for label, _, _ in self.found()], ["2 bee", "1 ant"])

    def test_boxes_are_in_the_upright_image(self):
        self.serve(SSD)
        on_its_side = plain(128, 256, orientation=6)
        reply = ask(self.client, "m", "detect", on_its_side)
        self.assertEqual((reply["width"], reply["height"]), (256, 128))
        self.assertEqual(self.found(image=on_its_side), SSD_FOUND)

    def test_outputs_that_only_look_like_it_are_refused(self):
        for change in (
            {"classes": SSD["scores"]},
            {"scores": SSD["classes"]},
            {"count": [5]},
            {"boxes": np.multiply(SSD["boxes"], SIDE)},
        ):
            self.serve({**SSD, **change})
            with self.refusal(400, "invalid", "layout is not the expected one"):
                self.found()


class Yolo(DetectTest):
    def test_each_layout_in_pixels_and_in_shares(self):
        for layout in (yolov5, yolov8, yolov10):
            for in_shares in (False, True):
                with self.subTest(layout=layout.__name__, in_shares=in_shares):
                    self.serve({"y": layout(in_shares=in_shares)})
                    self.assertEqual(self.found(), FOUND)

    def test_raw_grids_beside_the_output_are_passed_over(self):
        self.serve({"grid": np.zeros((1, 3, 8, 8, 8)), "y": yolov5()})
        self.assertEqual(self.found(), FOUND)

    def test_six_columns_may_be_any_of_the_three(self):
        self.serve({"y": yolov5()[:, :, :6]}, {"labels.txt": "ant"})
        self.assertEqual(self.found(), FOUND[1:2])
        self.serve({"y": yolov8()[:, :6]}, {"labels.txt": "ant\nbee"})
        self.assertEqual(self.found(), FOUND[:2])

    def test_three_hundred_results_are_not_taken_for_cells(self):
        results = np.zeros((1, 300, 6))
        results[0, 0] = (10, 20, 50, 60, 0.5, 1)
        for width, height in [(640, 384), (320, 256)]:  # strides of 32 and 64 give 300 and 100 cells
            model = canned_model({"y": results}, (1, height, width, 3))
            install(self.daemon, "m", model, {"labels.txt": "ant\nbee"})
            self.assertEqual(self.found(image=plain(width, height)), [("bee", 0.5, [10, 20, 50, 60])])

    def test_a_row_for_each_cell_is_ambiguous_until_labels_or_the_setting_tell(self):
        turned = yolov8().transpose(0, 2, 1)
        self.serve({"y": turned})
        self.assertEqual(self.found(), FOUND)
        for output, files in [(turned, {}), (yolov5(CELLS), LABELS)]:
            self.serve({"y": output}, files)
            with self.refusal(400, "invalid", '"boxes"'):
                self.found()
        self.serve({"y": yolov5(CELLS)}, setting={"boxes": "yolov5"})
        self.assertEqual(self.found(), FOUND)

    def test_the_overlap_the_threshold_and_the_top_can_be_chosen(self):
        self.serve({"y": yolov8()}, setting={"max_overlap": 0.82})  # the two bees have 9/11
        self.assertEqual([score for _, score, _ in self.found("?threshold=0.1")], [0.9, 0.8, 0.7, 0.5, 0.2])
        self.serve({"y": yolov8()}, setting={"max_overlap": 0.81})
        self.assertEqual(self.found("?top=2"), FOUND[:2])

    def test_boxes_follow_the_fit(self):
        for fit, box in {"stretch": [60, 52, 100, 68], "crop": [94, 52, 114, 68]}.items():
            self.serve({"y": yolov8()}, setting={"fit": fit})
            self.assertEqual(self.found()[0][2], box)

    def test_key_points_or_logits_do_not_pass_for_scores(self):
        for number in (37, -2):
            output = yolov8()
            output[0, 5, 3] = number
            self.serve({"y": output})
            with self.refusal(400, "invalid", f"has {number} where a score"):
                self.found()

    def test_an_ultralytics_export_needs_no_setting(self):
        model = canned_model({"y": yolov8()}, ("N", 3, "H", "W"), np.float32)
        notes = {
            "author": "Ultralytics",
            "task": "detect",
            "imgsz": [SIDE, SIDE],
            "names": {0: "ant", 1: "bee", 2: "cow"},
        }
        install(self.daemon, "m", with_properties(model, **notes))
        self.assertEqual(self.found(), FOUND)
