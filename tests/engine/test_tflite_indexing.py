"""TFLite's indexing and detection operators through the daemon, against numpy."""

import itertools

import numpy as np
from support.suppression import overlap, random_boxes, suppress
from support.tflite_case import TfliteCase, quantize
from support.tflite_writer import Tensor, flexbuffer, ints


def padded(items, length, dtype=np.float32):
    items = np.array(items, dtype)
    return np.concatenate([items, np.zeros((length - len(items), *items.shape[1:]), dtype)])


class Indexing(TfliteCase):
    def check_both_ways(self, kind, inputs, outputs, **options):
        """With only the first input from the request, and then with all."""
        for fed in ((0,), range(len(inputs))):
            self.check_operator(kind, inputs, outputs, fed=fed, **options)

    def test_counting(self):
        x = self.floats(2, 3, 4)
        self.check_both_ways("RANGE", list(ints([9, 1, -3])), ints([9, 6, 3]))
        self.check_both_ways("RANGE", list(np.float32([0, 1, 0.25])), np.arange(0, 1, 0.25))
        self.check_both_ways("TILE", [x, ints([1, 2, 3])], np.tile(x, (1, 2, 3)))
        self.check_both_ways("CUMSUM", [x, ints(1)], x.cumsum(1), exclusive=False)
        later = x.sum(2, keepdims=True) - x.cumsum(2)
        self.check_both_ways("CUMSUM", [x, ints(-1)], later, exclusive=True, reverse=True)

    def test_bucketize(self):
        boundaries = [-2.5, 0, 0, 1, 2**24 + 4]
        x = np.array([[-np.inf, -2.5, -1, 0], [1 - 1e-12, 1, np.inf, np.nan]])
        for given in (x, np.float32(x)):
            want = ints(np.searchsorted(boundaries, given, "right"))
            self.check_operator("BUCKETIZE", [given], want, boundaries=boundaries)
        # As LiteRT gives it: 2**24 + 3 rounds up to the boundary.
        self.check_operator("BUCKETIZE", [ints([-3, 0, 2**24 + 3])], ints([0, 3, 5]), boundaries=boundaries)
        self.check_operator("BUCKETIZE", [x], ints(np.zeros(x.shape)), boundaries=[])
        self.check_refusal("not sorted", "BUCKETIZE", [x], ints(np.zeros(x.shape)), boundaries=[1, 0])

    def test_one_hot(self):
        indices = ints([[0, 2], [-1, 3]])
        want = np.where(indices[..., None] == np.arange(3), 5.0, -1.0)
        for axis in (-1, 0, 1):
            inputs = [indices, ints(3), np.float32(5), np.float32(-1)]
            self.check_both_ways("ONE_HOT", inputs, np.moveaxis(want, -1, axis), axis=axis)

    def test_gathers(self):
        x, indices = self.floats(2, 3, 4, 5), ints(self.rng.integers(0, 3, (2, 6, 2)))
        for axis, batch_dims in ((1, 1), (2, 1), (-1, -2)):
            want = np.stack([x[row].take(indices[row], axis % 4 - 1) for row in range(2)])
            self.check_both_ways("GATHER", [x, indices], want, axis=axis, batch_dims=batch_dims)
        self.check_both_ways("GATHER", [x, indices.astype(np.int16)], x.take(indices, 1), axis=1)
        self.check_both_ways("GATHER_ND", [x[0], indices], x[0][indices[..., 0], indices[..., 1]])

    def test_embedding_lookup(self):
        ids, table, stored = ints([3, 0, 3]), self.floats(4, 2, 3), self.integers(np.int8, 4, 2, 3)
        self.check_both_ways("EMBEDDING_LOOKUP", [ids, table], table[ids])
        for quantized in (Tensor(stored, 0.5), Tensor(stored, [0.5, 1, 2, 0.25])):
            self.check_operator("EMBEDDING_LOOKUP", [ids, quantized], quantized.real()[ids])

    def test_scatters(self):
        indices, updates, want = ints([[1, 2], [0, 0], [1, 2]]), self.floats(3, 4), np.zeros((2, 3, 4))
        np.add.at(want, tuple(indices.T), updates)
        self.check_both_ways("SCATTER_ND", [indices, updates, ints([2, 3, 4])], want)
        for inputs, dense in (
            ([ints([[0, 1], [1, 0]]), ints([2, 2]), ints([5, 6])], [[9, 5], [6, 9]]),
            ([ints([0, 2]), ints([3]), ints(5)], [5, 9, 5]),
            ([ints(1), ints([3]), ints(5)], [9, 5, 9]),
        ):
            self.check_both_ways("SPARSE_TO_DENSE", [*inputs, ints(9)], ints(dense), validate=False)

    def test_dynamic_update_slice(self):
        x = self.floats(2, 5, 3, 4)
        for shape, starts in itertools.product(((2, 2, 3, 4), (1, 5, 3, 2), x.shape), ([1, 2, 0, 1], [-1, 9, 1, 3])):
            update, want = self.floats(*shape), x.copy()
            fitted = np.clip(starts, 0, np.subtract(x.shape, shape))
            want[tuple(map(slice, fitted, fitted + shape))] = update
            self.check_both_ways("DYNAMIC_UPDATE_SLICE", [x, update, ints(starts)], want)

    def test_reversals(self):
        x, lengths = self.floats(4, 2, 3), ints([4, 1, 2])
        self.check_both_ways("REVERSE_V2", [x, ints([1, 2])], x[:, ::-1, ::-1])
        want = x.copy()
        for row, length in enumerate(lengths):
            want[:length, :, row] = x[:length, :, row][::-1]
        self.check_both_ways("REVERSE_SEQUENCE", [x, lengths], want, time_axis=0, batch_axis=2)
        self.check_refusal("two of the input's axes", "REVERSE_SEQUENCE", [x, lengths], x, time_axis=3, batch_axis=2)

    def test_selections(self):
        a, b, rows = self.floats(3, 3), self.floats(3, 3), np.array([True, False, True])
        self.check_both_ways("SELECT", [rows, a, b], np.where(rows[:, None], a, b))
        self.check_both_ways("SELECT", [a > 0, a, b], np.where(a > 0, a, b))
        self.check_operator("WHERE", [a > 0], np.argwhere(a > 0))
        self.check_operator("UNIQUE", [ints([7, 2, 7, 5, 2])], [ints([7, 2, 5]), ints([0, 1, 0, 2, 1])], index_type=2)
        x = self.integers(np.int8, 2, 40) // 16
        order = np.argsort(-x, -1, "stable")[:, :6]
        self.check_both_ways("TOPK_V2", [x, ints(6)], [np.take_along_axis(x, order, -1), ints(order)])
        self.check_refusal("1 outputs, not 2", "TOPK_V2", [x, ints(6)], x)


class Detection(TfliteCase):
    def test_hard_suppression(self):
        boxes, scores = random_boxes(self.rng, 40), self.rng.permutation(40).astype(np.float32)
        for limit in (5, 50):
            kept = suppress(boxes, scores, scores > 4, limit, lambda shared: shared >= 0.25)
            inputs = [boxes, scores, ints(limit), np.float32(0.25), np.float32(4)]
            chosen, count = padded(kept, limit, np.int32), ints(len(kept))
            self.check_operator("NON_MAX_SUPPRESSION_V4", inputs, [chosen, count], fed=range(5))
            outputs = [chosen, padded(scores[kept], limit), count]
            self.check_operator("NON_MAX_SUPPRESSION_V5", [*inputs, np.float32(0)], outputs, fed=(0, 1))

    def test_soft_suppression(self):
        boxes, scores = random_boxes(self.rng, 30), self.rng.random(30, np.float32)
        left, kept, faded = scores.astype(float), [], []
        while left.max() > 0.2:
            kept.append(left.argmax())
            faded.append(left.max())
            shared = np.array([overlap(box, boxes[kept[-1]]) for box in boxes])
            left *= np.where(shared >= 0.6, 0, np.exp(-(shared**2) / (2 * 0.1)))
        inputs = [boxes, scores, ints(30), *np.float32([0.6, 0.2, 0.1])]
        outputs = [padded(kept, 30, np.int32), padded(faded, 30), ints(len(kept))]
        self.check_operator("NON_MAX_SUPPRESSION_V5", inputs, outputs, fed=(0, 1))

    def check_post_process(self, quantized, background, regular, per_box, most):
        anchors = np.float32(self.rng.uniform([0, 0, 0.3, 0.3], [1, 1, 0.6, 0.6], (30, 4)))
        inputs = [self.floats(1, 30, 4), self.rng.random((1, 30, 3 + background), np.float32), anchors]
        steps = (1 / 16, 128), (1 / 16, 0), (1 / 128, 0)
        inputs = [
            quantize(x, np.uint8, *step) if quantized else Tensor(x) for x, step in zip(inputs, steps, strict=True)
        ]
        offsets, scores = inputs[0].real()[0] / [10, 8, 5, 4], inputs[1].real()[0, :, background:]
        centres, sizes = np.split(inputs[2].real(), 2, 1)
        centres, sizes = centres + offsets[:, :2] * sizes, np.exp(offsets[:, 2:]) * sizes
        boxes = np.concatenate([centres - sizes / 2, centres + sizes / 2], 1)

        def winners(column, limit):
            return suppress(boxes, column, column >= 0.75, limit, lambda shared: shared > 0.3)

        if regular:
            found = [(box, label) for label in range(3) for box in winners(scores[:, label], 4)]
            found = sorted(found, key=lambda at: -scores[at])[:most]
            count = len(found)
        else:
            kept = winners(scores.max(1), most)
            found = [(box, label) for box in kept for label in np.argsort(-scores[box], kind="stable")[:per_box]]
            count = len(kept)
        rows, labels = np.array(found).T
        outputs = [padded(items, most * per_box)[None] for items in (boxes[rows], labels, scores[rows, labels])]
        options = {
            "num_classes": 3, "max_detections": most, "max_classes_per_detection": per_box, "detections_per_class": 4,
            "use_regular_nms": regular, "nms_score_threshold": 0.75, "nms_iou_threshold": 0.3,
            "y_scale": 10.0, "x_scale": 8.0, "h_scale": 5.0, "w_scale": 4,
        }  # fmt: skip
        arguments = "TFLite_Detection_PostProcess", inputs, [*outputs, np.float32([count])]
        self.check_operator(*arguments, fed=(0, 1), custom_options=flexbuffer(options))
        return arguments, options

    def test_post_process(self):
        for quantized, regular, most in itertools.product((False, True), (False, True), (5, 40)):
            self.check_post_process(quantized, int(most == 5), regular, 1, most)
        arguments, options = self.check_post_process(False, 1, False, 2, 20)
        self.check_refusal("num_classes", *arguments, custom_options=flexbuffer({**options, "num_classes": 9}))
        del options["x_scale"]
        self.check_refusal("x_scale", *arguments, custom_options=flexbuffer(options))
