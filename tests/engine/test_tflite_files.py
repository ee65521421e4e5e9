"""TFLite files as such: the oddities that load, what is refused by name, and damage."""

import contextlib
import io
import zipfile

import numpy as np
from support.daemon import Refused
from support.tflite_case import TfliteCase, one_operator
from support.tflite_writer import SAME, TANH, Model, Tensor, flatbuffer, ints

X, WEIGHTS = np.float32([[1, 2, 3]]), np.float32([10, 20, 30])
NAME, TYPE, BUFFER, QUANTIZATION, IS_VARIABLE, SPARSITY = 3, 1, 2, 4, 5, 6


def adder():
    """Tensors 0, 1 and 2 are x, the weights and y."""
    return one_operator("ADD", [Tensor(X, name="x"), WEIGHTS], Tensor(X + WEIGHTS, name="y"))


class Oddities(TfliteCase):
    def assert_adds(self, content):
        self.assert_same(self.run_file(content, {"x": X})["y"], X + WEIGHTS)

    def port_names(self, content):
        metadata = self.daemon.client.get(f"/v2/models/{self.load(content)}")
        return [[port["name"] for port in metadata[side]] for side in ("inputs", "outputs")]

    def test_an_appended_zip(self):
        model, y = adder()
        file = io.BytesIO(model.serialize(y))
        with zipfile.ZipFile(file, "a") as archive:
            archive.writestr("labels.txt", "cat\ndog\n")
        self.assert_adds(file.getvalue())

    def test_unaligned_vectors(self):
        model, y = adder()
        for misalign in 1, 2, 3:
            self.assert_adds(flatbuffer(model.tree(y), misalign))

    def test_weights_after_the_flatbuffer(self):
        model, y = adder()
        model.buffers[1] = {1: ("Q", 2001), 2: ("Q", WEIGHTS.nbytes)}
        content = model.serialize(y).ljust(2001, b"\0") + WEIGHTS.tobytes()
        self.assert_adds(content)
        self.assert_refused(content[:-1], "cut short")
        model.buffers[1][1] = ("Q", 2**64 - 4)
        self.assert_refused(model.serialize(y), "past its end")

    def test_either_field_gives_the_operator(self):
        for dropped in 0, 3:
            model, y = one_operator("NEG", [X], -X)
            del model.codes[0][dropped]
            self.check(model, y)

    def test_the_signature_says_what_varies(self):
        model, y = one_operator("NEG", [Tensor(self.floats(2, 3, 5), varying=(0, 2))], X)
        metadata = self.daemon.client.get(f"/v2/models/{self.load(model.serialize(y))}")
        self.assertEqual([metadata[side][0]["shape"] for side in ("inputs", "outputs")], [[-1, 3, -1]] * 2)

    def test_ports_get_unique_names_in_utf8(self):
        model = Model()
        names = ["a", "a", "a_1", "", "größe€😀", b"\xff\0x\xc0\x80\xed\xa0\x80\xe2\x82"]
        inputs = [model.input(X, name=name) for name in names]
        y = model.add("ADD_N", inputs, Tensor(X, name="a"))
        want = [["a", "a_2", "a_1", "tensor_3", "größe€😀", "__x_______"], ["a", "a_1"]]
        self.assertEqual(self.port_names(model.serialize(y, y)), want)

    def test_inputs_and_constants_can_be_outputs(self):
        model = Model()
        self.check(model, model.input(X), Tensor(WEIGHTS))

    def test_tensors_can_share_a_buffer(self):
        model = Model()
        x, table = model.input(X), self.floats(2, 3)
        same, other = Tensor(table), Tensor(table.reshape(2, 1, 3))
        outputs = [
            model.add("ADD", [x, weights], Tensor(X + weights.array)) for weights in (Tensor(table), same, other)
        ]
        for weights in same, other:
            model.tensors[model.index(weights)][BUFFER] = ("I", 1)
        self.check(model, *outputs)


def sparse(array, block, damage=None):
    """A matrix as compressed rows of blocks."""
    blocks = array.reshape(-1, block[0], array.shape[1] // block[1], block[1]).swapaxes(1, 2)
    kept = blocks.any((2, 3))
    segments, indices = ints([0, *kept.sum(1).cumsum()]), np.uint8(kept.nonzero()[1])
    if damage:
        damage(segments, indices)
    listed = {0: ("b", 1), 2: ("B", 1), 3: {0: segments}, 4: ("B", 3), 5: {0: indices}}
    levels = [{1: ("i", len(blocks))}, listed, *({1: ("i", size)} for size in block)]
    form = {0: ints(range(4)), 1: ints([0, 1]), 2: levels}
    return Tensor(array, stored=blocks[kept].tobytes(), fields={SPARSITY: form})


class PackedWeights(TfliteCase):
    def densified(self, tensor):
        model = Model()
        dense = model.add("DENSIFY", [tensor], Tensor(tensor.array))
        return model, model.add("ADD", [model.input(tensor.array), dense], Tensor(2 * tensor.array))

    def test_sparse_weights(self):
        weights = self.floats(6, 8) * (self.floats(6, 8) > 2)
        for block in (1, 1), (1, 4), (3, 2):
            self.check(*self.densified(sparse(weights, block)))
        for damage in [
            lambda segments, indices: indices.fill(4),
            lambda segments, indices: segments.put(1, 999),
            lambda segments, indices: segments.put(1, -1),
        ]:
            model, y = self.densified(sparse(weights, (3, 2), damage))
            self.assert_refused(model.serialize(y), "sparse form")

    def test_weights_of_four_bits(self):
        numbers = np.int8([[-8, 7, 0], [-1, 1, 5], [2, -3, -7]])
        packed = Tensor(numbers, 0.5, stored=bytes.fromhex("78f051d209"), fields={TYPE: ("b", 17)})
        self.check_operator("DEQUANTIZE", [packed], numbers / 2, fed=())


class Unsupported(TfliteCase):
    def test_one_message_names_everything_once(self):
        model = Model()
        y = model.input(self.floats(1, 2, 2, 1))
        for kind in "Riddle", "RELU", "SKIP_GRAM", "Mystery", "Riddle", "NEG":
            y = model.add(kind, [y], Tensor(y.array))
        model.codes[-1] = {3: ("i", 9999)}
        y = model.add("ADD", [y, y], Tensor(y.array), activation=TANH)
        y = model.add("FULLY_CONNECTED", [y, Tensor(np.int8([[1]]), 1.0, 5)], Tensor(y.array))
        y = model.add("SVDF", [y, Tensor(np.complex64([0]), variable=True)], Tensor(y.array))
        words = (
            "SKIP_GRAM",
            "custom operator Mystery",
            "9999",
            "ADD (fused activation TANH)",
            "weights with a zero point",
            "SVDF",
            "variable",
        )
        refusal = self.assert_refused(model.serialize(y), *words)
        self.assertEqual(str(refusal).count("Riddle"), 1)
        self.assertNotIn("RELU", str(refusal))
        self.assertEqual(refusal.code, "unsupported")

    def test_kinds_of_tensor(self):
        for word, fields in [
            ("string", {TYPE: ("b", 5)}),
            ("complex64", {TYPE: ("b", 8)}),
            ("int4", {TYPE: ("b", 17)}),
            ("type number 99", {TYPE: ("b", 99)}),
            ("sparse", {SPARSITY: {}}),
            ("blockwise", {QUANTIZATION: {4: ("B", 2)}}),
            ("another file", {10: ("I", 1)}),
            ("rank above 8", {0: ints([1] * 9)}),
        ]:
            for index in range(3):
                model, y = adder()
                model.tensors[index].update(fields)
                self.assert_refused(model.serialize(y), word)

    def test_options_that_we_do_not_know(self):
        self.check_refusal("field 5", "FULLY_CONNECTED", [X, X], X, future=1)
        model, y = one_operator("ADD", [X, X], X, activation=1)
        model.operators[0][3] = ("B", 21)
        self.assert_refused(model.serialize(y), "options type 21")

    def test_a_custom_operator_is_never_taken_for_a_builtin(self):
        model, y = adder()
        model.codes[0] = {0: ("b", 32), 1: b"ADD"}
        self.assert_refused(model.serialize(y), "custom operator ADD")


class Damage(TfliteCase):
    def test_faults_are_named(self):
        for word, part, index, fields in [
            ("no tensor 3", "operators", 0, {1: ints([0, 3])}),
            ("no tensor -2", "operators", 0, {1: ints([0, -2])}),
            ("no tensor -1", "operators", 0, {2: ints([-1])}),
            ("input 1 is missing", "operators", 0, {1: ints([0, -1])}),
            ("too many", "operators", 0, {1: ints([0, 1, 1])}),
            ("0 outputs", "operators", 0, {2: ints([])}),
            ("before anything writes it", "operators", 0, {1: ints([0, 2])}),
            ("written twice", "operators", 0, {2: ints([0])}),
            ("no operator code 1", "operators", 0, {0: ("I", 1)}),
            ("no buffer 2", "tensors", 1, {BUFFER: ("I", 2)}),
            ("takes 16 bytes, but its buffer has 12", "tensors", 1, {0: ints([4])}),
            ("negative", "tensors", 1, {0: ints([-3])}),
            ("overflows", "tensors", 1, {0: ints([2**31 - 1] * 3)}),
            ("negative", "tensors", 0, {0: ints([1, -3])}),
            ("signature", "tensors", 0, {7: ints([-1])}),
            ("declared as i32", "tensors", 2, {TYPE: ("b", 2)}),
        ]:
            with self.subTest(word):
                model, y = adder()
                getattr(model, part)[index].update(fields)
                self.assert_refused(model.serialize(y), word)
        model, y = adder()
        self.assert_refused(model.serialize(), "no outputs")
        self.assert_refused(flatbuffer({**model.tree(y), 0: ("I", 4)}), "version 4")
        self.assert_refused(flatbuffer({**model.tree(y), 2: []}), "no subgraph")

    def test_sharing_cannot_make_a_small_file_costly(self):
        count, large = 200, np.zeros(2**18, np.float32)

        model = Model()
        tensors = [Tensor(X, fields={0: ints(large.shape)}) for _ in range(count)]
        y = model.add("ADD_N", tensors, Tensor(large))
        model.buffers[1:] = [{0: large.tobytes()}] * count
        self.assert_refused(model.serialize(y), "many times its size")

        model, y = adder()
        model.tensors[2][NAME] = b"y" * large.nbytes
        self.assert_refused(model.serialize(*[y] * count), "many times its size")

    def test_a_graph_has_a_largest_size(self):
        model, y = one_operator("ADD_N", [X], X)
        model.operators[0][1] = np.zeros(65537, np.int32)
        self.assert_refused(model.serialize(y), "over 65536 inputs")

        model = Model()
        x, zeros = model.input(np.int8([1]), scale=1.0), np.zeros(65536, np.int32)
        for _ in range(5):
            y = model.add("ADD_N", [x], Tensor(x.array, 1.0))
            model.operators[-1][1] = zeros
        self.assert_refused(model.serialize(y), "over 500000 tensors")

    def test_a_file_cut_anywhere_is_refused(self):
        model, y = adder()
        content = model.serialize(y)[:-1]  # the last byte is a NUL that nothing needs
        for size in range(8, len(content), 5):
            self.assert_refused(content[:size], "cut short")

    def test_changed_bytes_never_hurt_the_daemon(self):
        x, weights = Tensor(self.integers(np.int8, 1, 3, 3, 2), 0.1), self.integers(np.int8, 2, 2, 2, 2)
        inputs, y = [x, Tensor(weights, [0.1, 0.2]), ints([1, 2])], Tensor(x.array, 0.5)
        model, y = one_operator("CONV_2D", inputs, y, padding=SAME, stride_h=1, stride_w=1)
        sound = model.serialize(y)
        want = self.run_file(sound, model.feeds())[y.name]
        for _ in range(200):
            content = np.frombuffer(sound, np.uint8).copy()
            content[self.rng.integers(8, len(sound), 2)] = self.rng.choice([0, 1, 4, 127, 128, 255], 2)
            with contextlib.suppress(Refused):
                self.run_file(content.tobytes(), model.feeds())
        self.assert_same(self.run_file(sound, model.feeds())[y.name], want)
