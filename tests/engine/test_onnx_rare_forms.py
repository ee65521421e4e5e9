"""Forms of ONNX's operators that exporters seldom write, against numpy."""

import numpy as np
from support.node_case import NodeCase, floats, rng


def ints(*numbers):
    return np.array(numbers, np.int64)


class RareForms(NodeCase):
    def test_activations_in_double_precision(self):
        x = rng.uniform(-4, 4, 37)
        gate = np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))
        self.check(np.where(x < 0, x / 4, x), "LeakyRelu", x, alpha=0.25)
        self.check(np.where(x < 0, x / 4, x), "PRelu", x, np.float64([0.25]))
        self.check(np.clip(x / 4 + 0.5, 0, 1), "HardSigmoid", x, alpha=0.25)
        self.check(x * np.clip(x / 6 + 0.5, 0, 1), "HardSwish", x)
        self.check(x / (1 + np.exp(-x)), "Swish", x, version=24)
        self.check(x * (1 + gate) / 2, "Gelu", x, approximate="tanh")

    def test_a_fused_activation_with_two_parameters(self):
        a, b = floats(3, 4), floats(4, 5)
        y, options = a @ b, {"domain": "com.microsoft", "activation_alpha": 0.5}
        want = np.clip(y / 2 + 0.25, 0, 1)
        self.check(want, "FusedGemm", a, b, activation="HardSigmoid", activation_beta=0.25, **options)
        want = 3 * np.where(y > 0, y, np.expm1(y) / 2)
        self.check(want, "FusedGemm", a, b, activation="Selu", activation_gamma=3.0, **options)

    def test_losses_without_weights(self):
        x, labels = floats(3, 4), ints(2, 0, 3)
        logs = x - np.log(np.exp(x).sum(1, keepdims=True))
        self.check([-logs[[0, 1, 2], labels].mean(), logs], "SoftmaxCrossEntropyLoss", x, labels)
        self.check(-(x[0, 2] + x[2, 3]) / 2, "NegativeLogLikelihoodLoss", x, labels, ignore_index=0)

    def test_bytes_as_bools(self):
        self.check(np.array([False, True]), "BitCast", np.uint8([0, 1]), to=9, version=26)

    def test_an_early_pad_gives_its_value_the_inputs_type(self):
        self.check(np.float64([2.5, 1, 2.5]), "Pad", np.float64([1]), pads=[1, 1], value=2.5, version=10)

    def test_many_inputs_and_outputs(self):
        parts = [floats(2, 1) for _ in range(40)]
        self.check(np.hstack(parts), "Concat", *parts, axis=1)
        self.check(parts, "Split", np.hstack(parts), axis=1, num_outputs=40)

    def test_sorts_whose_merges_end_in_either_buffer(self):
        for count in (6000, 12000):
            x = rng.permutation(count).astype(np.float32)
            self.check(np.arange(count), "Unique", x)

    def test_an_output_shape_that_includes_the_batch_and_channels(self):
        x, want = floats(1, 1, 2, 3), np.zeros((1, 1, 3, 5), np.float32)
        want[..., ::2, ::2] = x
        ones = np.ones((1, 1, 1, 1), np.float32)
        got = self.run_node("ConvTranspose", x, ones, strides=[2, 2], output_shape=[1, 1, 3, 5])
        np.testing.assert_array_equal(got[0], want)

    def test_unpooling_to_the_smallest_shape_takes_any_indices(self):
        x, indices = np.float32([[[5, 6]]]), ints(1, 2).reshape(1, 1, 2)
        got = self.run_node("MaxUnpool", x, indices, ints(1, 1, 4), kernel_shape=[2], strides=[2])
        np.testing.assert_array_equal(got[0], [[[0, 5, 6, 0]]])

    def test_resizing_by_tensorflows_half_pixels_and_to_one_pixel_of_a_crop(self):
        x, none = np.float32([0, 10, 20, 30]), np.float32([])
        options = {"coordinate_transformation_mode": "tf_half_pixel_for_nn", "nearest_mode": "floor", "version": 11}
        self.check(np.float32([10, 30]), "Resize", x, none, np.float32([0.5]), fixed=[1], **options)
        options = {"coordinate_transformation_mode": "tf_crop_and_resize", "mode": "linear"}
        self.check(np.float32([22.5]), "Resize", x, np.float32([0.5, 1]), None, ints(1), **options)

    def test_the_maximum_of_a_region_counts_samples_outside_the_image_as_zero(self):
        image, boxes = np.full((1, 1, 2, 2), -3, np.float32), np.float32([[0, 0, 8, 8]])
        self.check(np.zeros((1, 1, 1, 1)), "RoiAlign", image, boxes, ints(0), mode="max", sampling_ratio=4)

    def test_a_real_signal_without_its_last_axis(self):
        x = floats(2, 8)
        spectra = np.fft.rfft(x.reshape(2, 2, 4))
        self.check(np.stack([spectra.real, spectra.imag], -1), "STFT", x, np.int64(4), None, np.int64(4))
