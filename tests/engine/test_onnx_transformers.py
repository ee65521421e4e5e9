"""Attention, Einsum, layer normalisation and ONNX Runtime's fused operators, against numpy."""

import math

import numpy as np
from support.node_case import NodeCase, floats, rng


def split_heads(x, heads):
    return x.reshape(*x.shape[:2], heads, -1).swapaxes(1, 2)


def join_heads(x):
    return x.swapaxes(1, 2).reshape(x.shape[0], x.shape[2], -1)


def hide(allowed, penalty=-np.inf):
    return np.where(allowed, 0, penalty)


def attend(q, k, v, bias=0, scale=None, softcap=None):
    """The result, and then the scores at each stage."""
    k, v = (np.repeat(x, q.shape[1] // x.shape[1], 1).astype(float) for x in (k, v))
    raw = q @ k.swapaxes(2, 3) * (scale or q.shape[3] ** -0.5)
    capped = softcap * np.tanh(raw / softcap) if softcap else raw
    powers = np.exp(capped + bias)
    weights = powers / np.maximum(powers.sum(-1, keepdims=True), 1e-300)
    return weights @ v, raw, capped, capped + bias, weights


def normalized(x, axes=-1, epsilon=1e-5, keeps_mean=False):
    x = x.astype(float) - (0 if keeps_mean else x.mean(axes, float, keepdims=True))
    return x / np.sqrt((x * x).mean(axes, keepdims=True) + epsilon)


def gelu(x):
    return x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2


class Attention(NodeCase):
    def setUp(self):
        self.qkv = floats(2, 4, 3, 8), floats(2, 2, 5, 8), floats(2, 2, 5, 6)

    def test_grouped_heads_in_both_layouts(self):
        want = attend(*self.qkv)[0]
        self.check(want, "Attention", *self.qkv)
        self.check(join_heads(want), "Attention", *map(join_heads, self.qkv), q_num_heads=4, kv_num_heads=2)

    def test_many_queries_and_keys(self):
        qkv, mask = (floats(1, 2, 101, 20), floats(1, 1, 600, 20), floats(1, 1, 600, 70)), floats(101, 600)
        self.check(attend(*qkv, mask)[0], "Attention", *qkv, mask)

    def test_masks(self):
        for shape in [(3, 5), (4, 3, 5), (2, 1, 3, 5)]:
            mask = floats(*shape)
            self.check(attend(*self.qkv, mask)[0], "Attention", *self.qkv, mask)
        allowed = mask > 0
        allowed[0, 0, 1] = False
        self.check(attend(*self.qkv, hide(allowed))[0], "Attention", *self.qkv, allowed)
        padded = np.concatenate([mask[..., :3], np.full((2, 1, 3, 2), -np.inf)], -1)
        self.check(attend(*self.qkv, padded)[0], "Attention", *self.qkv, mask[..., :3].copy(), version=24)

    def test_each_stage_of_the_scores(self):
        mask = floats(3, 5)
        y, *stages = attend(*self.qkv, mask, scale=0.3, softcap=1.5)
        for mode, scores in enumerate(stages):
            options = {"scale": 0.3, "softcap": 1.5, "qk_matmul_output_mode": mode}
            self.check([y, None, None, scores], "Attention", *self.qkv, mask, **options)

    def test_causal_with_and_without_a_past(self):
        self.check(attend(*self.qkv, hide(np.tri(3, 5)))[0], "Attention", *self.qkv, is_causal=1)
        q, k, v = self.qkv
        parts = [x[:, :, 2:].copy() for x in (k, v)] + [None] + [x[:, :, :2].copy() for x in (k, v)]
        self.check([attend(q, k, v, hide(np.tri(3, 5, 2)))[0], k, v], "Attention", q, *parts, is_causal=1)

    def test_counts_of_keys_and_windows(self):
        counts = np.int64([4, 2])
        operands, ends = [*self.qkv, None, None, None, counts], counts.reshape(2, 1, 1, 1)
        ahead = np.arange(5) - np.arange(3)[:, None]
        self.check(attend(*self.qkv, hide(np.arange(5) < ends))[0], "Attention", *operands, version=24)
        self.check(attend(*self.qkv, hide(ahead <= ends - 3))[0], "Attention", *operands, version=24, is_causal=1)
        want = attend(*self.qkv, hide((ahead >= -1) & (ahead <= 2)))[0]
        self.check(want, "Attention", *self.qkv, version=25, left_window_size=1, right_window_size=2)

    def test_rotary_embedding(self):
        x, positions = floats(2, 3, 4, 8), rng.integers(0, 9, (2, 4))
        for interleaved, turned in [(0, 8), (1, 8), (0, 4), (1, 6)]:
            angles = floats(9, turned // 2)
            first = np.arange(turned // 2) * (1 + interleaved)
            second = first + (1 if interleaved else turned // 2)
            rotated = (x[..., first] + 1j * x[..., second]) * np.exp(1j * angles[positions][:, None])
            want = x.copy()
            want[..., first], want[..., second] = rotated.real, rotated.imag
            options = {"interleaved": interleaved, "rotary_embedding_dim": turned % 8}
            self.check(want, "RotaryEmbedding", x, np.cos(angles), np.sin(angles), positions, **options)
            tables = np.cos(angles[positions]), np.sin(angles[positions])
            self.check(join_heads(want), "RotaryEmbedding", join_heads(x), *tables, num_heads=3, **options)

    def test_faults(self):
        q, k, v = self.qkv
        self.refused("0 heads", "Attention", *map(join_heads, self.qkv))
        self.refused("do not fit", "Attention", q[:, :3].copy(), k, v, dynamic=True)
        self.refused("do not fit", "Attention", q, k, v[:, :, :4].copy(), dynamic=True)
        self.refused("does not fit 5 keys", "Attention", q, k, v, floats(3, 6), dynamic=True, version=24)
        self.refused("but not both", "Attention", q, k, v, None, k)


class Einsum(NodeCase):
    def test_equations(self):
        sizes = dict(zip("abcdeijkZ", [2, 3, 4, 5, 2, 3, 4, 2, 3], strict=True))
        equations = """ij ji iZ ij-> ii ii->i iii->i iaibi->bia iijj->ji ,i i,i i,j ij,ij->ij ij,j i,ij ij,jk ij,kj->ki
            abc,cde->abde abcd,cde->abe aibc,ajbc->abij abij,ajbc->aibc ij,jk,ka->ai i,i,i ab,cd->da iij,jkk->ik"""
        for equation in equations.split():
            operands = [floats(*(sizes[label] for label in term)) for term in equation.split("->")[0].split(",")]
            self.check(np.einsum(equation, *operands), "Einsum", *operands, equation=equation)

    def test_ellipses_broadcast(self):
        for equation, *shapes in [
            ("...ij, ...jk -> ...ik", (2, 1, 3, 4), (5, 4, 2)),
            ("i...j,j...", (3, 2, 4), (4,)),
            ("...ii->...i", (2, 3, 3)),
            ("a...,...->...a", (2, 1, 3), (4, 1)),
            ("ij,jk", (2, 1), (3, 4)),
            ("ij,jk", (2, 3), (1, 4)),
        ]:
            operands = [floats(*shape) for shape in shapes]
            self.check(np.einsum(equation, *operands), "Einsum", *operands, equation=equation)

    def test_integers(self):
        a, b = rng.integers(-99, 99, (2, 3, 4))
        self.check(np.einsum("ij,kj->i", a, b), "Einsum", a, b, equation="ij,kj->i")

    def test_faults(self):
        x = floats(2, 3)
        for equation in ["", "i", "ijk", "ij,jk", "ij->k", "ij->ii", "i.j", "...i...", "ij->i->", "i1", "i" * 99]:
            self.refused("is faulty", "Einsum", x, equation=equation)
        self.refused("do not fit", "Einsum", x, equation="ii", dynamic=True)
        self.refused("broadcast", "Einsum", x, x.T.copy(), equation="ij,ij", dynamic=True)


class Normalisation(NodeCase):
    def test_rows_of_any_length_far_from_zero(self):
        for n in (1, 5, 16, 77, 1100):
            x, scale, bias = floats(3, n) + 10, floats(n), floats(n)
            self.check(normalized(x) * scale + bias, "LayerNormalization", x, scale, bias)
            self.check(normalized(x, keeps_mean=True) * scale, "RMSNormalization", x, scale)

    def test_several_axes_and_a_scale_that_broadcasts(self):
        x, scale = floats(2, 3, 4), floats(3, 1)
        self.check(normalized(x, (1, 2), 0.1) * scale, "LayerNormalization", x, scale, axis=1, epsilon=0.1)
        self.check(normalized(x, (0, 1, 2), keeps_mean=True) * scale, "RMSNormalization", x, scale, axis=0)
        self.check(normalized(x, keeps_mean=True) * x[0, 0], "SimplifiedLayerNormalization", x, x[0, 0])


class Fused(NodeCase):
    def run_node(self, *arguments, **options):
        return super().run_node(*arguments, domain="com.microsoft", **options)

    def test_gelus(self):
        x, bias = floats(2, 3, 5), floats(5)
        self.check(gelu(x), "Gelu", x)
        self.check(gelu(x + bias), "BiasGelu", x, bias)
        s = x + bias
        self.check(s / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (s + 0.044715 * s**3))), "FastGelu", x, bias)
        self.check(x / (1 + np.exp(-1.702 * x)), "QuickGelu", x)

    def test_products_and_convolution(self):
        a, b = floats(2, 3, 4), floats(2, 4, 5)
        self.check(a @ b / 2, "FusedMatMul", a, b.swapaxes(1, 2).copy(), alpha=0.5, transB=1)
        moved = a.transpose(2, 0, 1).copy(), b.swapaxes(0, 1).copy()
        self.check(a @ b, "FusedMatMul", *moved, transA=1, transBatchA=1, transBatchB=1)
        y = a[0] @ b[0] + b[1, 0]
        options = {"activation": "LeakyRelu", "activation_alpha": 0.2}
        self.check(np.maximum(y, y / 5), "FusedGemm", a[0], b[0], b[1, 0], **options)
        x, w, bias, residual = floats(1, 3, 4, 4), floats(2, 3, 1, 1), floats(2), floats(1, 2, 4, 4)
        want = np.clip(np.einsum("nchw,oc->nohw", x, w[..., 0, 0]) + bias[:, None, None] + residual, -1, 0.5)
        self.check(want, "FusedConv", x, w, bias, residual, activation="Clip", activation_params=[-1.0, 0.5])

    def test_skip_layer_normalization(self):
        (x, skip), (scale, shift, bias) = floats(2, 2, 3, 6), floats(3, 6)
        total = x + skip + bias
        want = [normalized(total, epsilon=0) * scale + shift, None, None, total]
        self.check(want, "SkipLayerNormalization", x, skip, scale, shift, bias)
        want[0] = normalized(total, epsilon=0.1, keeps_mean=True) * scale
        self.check(want, "SkipSimplifiedLayerNormalization", x, skip, scale, bias, epsilon=0.1)

    def test_embed_layer_normalization(self):
        tokens, segments, places = rng.integers(0, 5, (3, 2, 3), np.int32)
        tables, (scale, bias), mask = floats(3, 5, 6), floats(2, 6), np.int32([[1, 1, 0], [1, 0, 0]])
        total = tables[0][tokens] + tables[1][places] + tables[2][segments]
        want = [normalized(total, epsilon=0) * scale + bias, mask.sum(1), total]
        self.check(want, "EmbedLayerNormalization", tokens, segments, *tables, scale, bias, mask, places)
        want = [normalized(tables[0][tokens] + tables[1][:3], epsilon=0) * scale + bias, np.zeros(2)]
        self.check(want, "EmbedLayerNormalization", tokens, None, *tables[:2], None, scale, bias)

    def test_quantized_embed_layer_normalization(self):
        (tokens, segments), mask = rng.integers(0, 5, (2, 2, 3), np.int32), np.int32([[1, 1, 0], [1, 0, 0]])
        stored = [rng.integers(0, 256, shape, np.uint8) for shape in [(5, 6)] * 3 + [6] * 2]
        scales, zeros = rng.uniform(0.01, 0.02, 5).astype(np.float32), rng.integers(100, 150, 5, np.uint8)
        real = [(x.astype(float) - zero) * scale for x, scale, zero in zip(stored, scales, zeros, strict=True)]
        want = [normalized(real[0][tokens] + real[1][:3] + real[2][segments], epsilon=0) * real[3] + real[4]]
        self.check([*want, mask.sum(1)], "QEmbedLayerNormalization", tokens, segments, *stored, mask, *scales, *zeros)
        self.refused("a scale is missing", "QEmbedLayerNormalization", tokens, segments, *stored, mask, *scales)

    def test_attention(self):
        x, w, bias = floats(2, 5, 7), floats(7, 22) / 3, floats(22)
        qkv = [split_heads(part, 2) for part in np.split(x @ w + bias, [8, 16], -1)]
        options, places = {"num_heads": 2, "qkv_hidden_sizes": [8, 8, 6]}, np.arange(5)
        ends, extra, square = np.int32([5, 3]), floats(1, 2, 5, 5), np.int32(floats(2, 5, 5) > 0) | np.eye(5, dtype="i")
        kept = places < ends[:, None]
        for mask, allowed in [(ends, kept[:, None]), (np.int32(kept), kept[:, None]), (square, square)]:
            want = join_heads(attend(*qkv, hide(allowed[:, None]) + extra)[0])
            self.check(want, "Attention", x, w, bias, mask, None, extra, **options)
        want = join_heads(attend(*qkv, hide(kept & (places >= [[2], [1]]))[:, None, None])[0])
        (got,) = self.run_node("Attention", x, w, bias, np.int32([5, 3, 2, 1]), **options)
        np.testing.assert_allclose(got, want, 1e-5, 2e-5)

    def test_attention_with_a_past(self):
        x, w, bias, past = floats(2, 3, 7), floats(7, 24) / 3, floats(24), floats(2, 2, 2, 4, 4)
        q, *new = (split_heads(part, 2) for part in np.split(x @ w + bias, 3, -1))
        present = np.concatenate([past, new], 3)
        want = [join_heads(attend(q, *present, hide(np.tri(3, 7, 4)), scale=0.2)[0]), present]
        self.check(want, "Attention", x, w, bias, None, past, num_heads=2, unidirectional=1, scale=0.2)

    def test_quantized_attention(self):
        x, w, bias = rng.integers(0, 128, (2, 3, 8), np.uint8), rng.integers(-99, 99, (8, 24), np.int8), floats(24)
        scales = np.float32(0.01), rng.uniform(0.005, 0.01, 24).astype(np.float32)
        qkv = [split_heads(part, 2) for part in np.split((x - 60.0) @ w * scales[0] * scales[1] + bias, 3, -1)]
        want = join_heads(attend(*qkv, hide(np.arange(3) < np.reshape([3, 2], (2, 1, 1, 1))))[0])
        self.check(want, "QAttention", x, w, bias, *scales, np.int32([3, 2]), np.uint8(60), num_heads=2)

    def test_multi_head_attention(self):
        inputs, bias, mask = (floats(2, 3, 8), floats(2, 5, 8), floats(2, 5, 6)), floats(22), np.int32(np.tri(2, 5, 2))
        q, k, v = (split_heads(x + part, 2) for x, part in zip(inputs, np.split(bias, [8, 16]), strict=True))
        want = join_heads(attend(q, k, v, hide(mask[:, None, None], -2))[0])
        self.check(want, "MultiHeadAttention", *inputs, bias, mask, num_heads=2, mask_filter_value=-2.0)
        self.check(
            join_heads(attend(q, k, v)[0]), "MultiHeadAttention", inputs[0], k.copy(), v.copy(), bias, num_heads=2
        )
        past = floats(2, 2, 4, 4), floats(2, 2, 4, 3)
        k, v = np.concatenate([past[0], k], 2), np.concatenate([past[1], v], 2)
        want = [join_heads(attend(q, k, v)[0]), k, v]
        self.check(want, "MultiHeadAttention", *inputs, bias, None, None, *past, num_heads=2)

    def test_the_last_causal_query_sees_every_key(self):
        for n_queries, n_keys, n_past in [(3, 6, 0), (1, 4, 0), (3, 5, 2), (3, 3, 2), (4, 2, 0)]:
            inputs = floats(2, n_queries, 8), floats(2, n_keys, 8), floats(2, n_keys, 8)
            q, *new = (split_heads(x, 2) for x in inputs)
            past = floats(2, 2, 2, n_past, 4)
            k, v = np.concatenate([past, new], 3)
            allowed = np.tri(n_queries, n_past + n_keys, n_past)
            allowed[-1] = 1
            want = join_heads(attend(q, k, v, hide(allowed))[0])
            rest = [None, None, None, *past] if n_past else []
            self.check(want, "MultiHeadAttention", *inputs, *rest, num_heads=2, unidirectional=1)

    def test_what_is_missing_is_named(self):
        x, w = floats(1, 3, 4), floats(4, 12)
        self.refused("do_rotary 1", "Attention", x, w, num_heads=2, do_rotary=1)
        self.refused("a mask of rank 4", "Attention", x, w, None, np.ones((1, 1, 3, 3), np.int32), num_heads=2)
        self.refused("packed", "MultiHeadAttention", floats(1, 3, 2, 3, 4), num_heads=2)
