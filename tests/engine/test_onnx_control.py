"""ONNX subgraphs and functions through the daemon, against numpy."""

import unittest

import numpy as np
from support.daemon import Daemon, Refused
from support.onnx_writer import Graph, Reference

daemon = None
X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


def setUpModule():
    global daemon
    daemon = Daemon()
    unittest.addModuleCleanup(daemon.stop)


def ints(*numbers):
    return np.array(numbers, np.int64)


def subgraph(*inputs):
    graph = Graph()
    for name in inputs:
        graph.input(name, None, None)
    return graph


def branch(op_type, *inputs, **attributes):
    graph = Graph()
    graph.output(graph.node(op_type, *inputs, outputs="result", **attributes))
    return graph


def model(opset=17, **inputs):
    graph = Graph(opset)
    for name, (dtype, shape) in inputs.items():
        graph.input(name, dtype, shape)
    return graph


def load(graph, *outputs):
    for name in outputs:
        graph.output(name)
    daemon.load("m", graph.to_bytes())


class Case(unittest.TestCase):
    def check(self, feeds, **wanted):
        answer = daemon.client.infer("m", {name: np.asarray(array) for name, array in feeds.items()})
        for name, array in wanted.items():
            self.assertEqual(answer[name].shape, np.shape(array), name)
            np.testing.assert_allclose(answer[name], array, rtol=1e-6, err_msg=name)

    def assert_refused(self, graph, pattern):
        with self.assertRaisesRegex(Refused, pattern):
            load(graph, "y")


class If(Case):
    def test_branches_capture_different_values_through_two_levels(self):
        graph = model(x=(np.float32, [None, 3, 4]), a=(bool, []), b=(bool, [1]))
        weights = np.linspace(0, 1, 4000, dtype=np.float32).reshape(4, 1000)
        graph.constant(weights, "weights")
        graph.node("Neg", "x", outputs="negative")
        inner = branch("If", "b", then_branch=branch("MatMul", "x", "weights"), else_branch=branch("Identity", "x"))
        graph.node("If", "a", outputs="y", then_branch=branch("Abs", "negative"), else_branch=inner)
        load(graph, "y")
        for a, b, y in [(True, True, X), (False, True, X @ weights), (False, False, X)]:
            self.check({"x": X, "a": a, "b": [b]}, y=y)

    def test_a_subgraph_may_read_what_a_later_node_makes(self):
        graph = model(x=(np.float32, X.shape), a=(bool, []))
        graph.node("If", "a", outputs="y", then_branch=branch("Neg", "late"), else_branch=branch("Neg", "x"))
        graph.node("Add", "x", "x", outputs="late")
        load(graph, "y")
        self.check({"x": X, "a": True}, y=-2 * X)

    def test_a_subgraph_cannot_read_its_own_result(self):
        graph = model(a=(bool, []))
        graph.node("If", "a", outputs="y", then_branch=branch("Neg", "y"), else_branch=branch("Neg", "y"))
        self.assert_refused(graph, "cycle")

    def test_a_condition_on_a_fixed_size_leaves_the_other_branch_unread(self):
        graph = model(x=(np.float32, [None, 3, 4]))
        size = graph.node("Gather", graph.node("Shape", "x"), np.int64(1))
        differs = graph.node("Not", graph.node("Equal", size, np.int64(1)))
        graph.node("If", differs, outputs="y", then_branch=branch("Neg", "x"), else_branch=branch("Mystery", "x"))
        load(graph, "y")
        self.check({"x": X}, y=-X)

    def test_branches_may_differ_in_rank(self):
        graph = model(x=(np.float32, [2, None]))
        is_one = graph.node("Equal", graph.node("Shape", "x", start=1), ints(1))
        y = graph.node("If", is_one, then_branch=branch("Squeeze", "x", ints(1)), else_branch=branch("Identity", "x"))
        graph.node("ReduceSum", y, ints(0), outputs="y")
        load(graph, "y")
        self.check({"x": X[:, 0, :1]}, y=[12])
        self.check({"x": X[:, 0]}, y=X[:, 0].sum(0, keepdims=True))

    def test_a_branch_that_cannot_take_the_sizes_fails_only_if_it_runs(self):
        graph = model(x=(np.float32, X.shape), a=(bool, []))
        graph.node("If", "a", outputs="y", then_branch=branch("Squeeze", "x", ints(0)), else_branch=branch("Neg", "x"))
        load(graph, "y")
        self.check({"x": X, "a": False}, y=-X)
        with self.assertRaisesRegex(Refused, "Squeeze"):
            self.check({"x": X, "a": True})

    def test_a_faulty_node_that_a_branch_reads_is_named(self):
        graph = model(x=(np.float32, X.shape), a=(bool, []))
        graph.node("If", "a", outputs="y", then_branch=branch("Neg", "late"), else_branch=branch("Neg", "x"))
        graph.node("Squeeze", "x", ints(0), outputs="late")
        self.assert_refused(graph, "node late .Squeeze.")

    def test_damaged_files_never_crash(self):
        body = subgraph("i", "go", "sum")
        body.output("go")
        body.output(body.node("If", "a", then_branch=branch("Add", "sum", "x"), else_branch=branch("Neg", "sum")))
        function = Graph()
        function.node("Loop", function.node("Constant", value_int=2), None, "x", outputs="r", body=body)
        graph = model(x=(np.float16, [None]), a=(bool, []))
        graph.function("F", function, ["x", "a"], ["r"])
        graph.output(graph.node("F", "x", "a", domain="local"))
        whole = graph.to_bytes()
        daemon.load("m", whole)
        for place in range(len(whole)):
            try:
                daemon.load("m", whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
            except Refused as error:
                self.assertIn(error.code, ("invalid", "unsupported", "too_large"), error)

    def test_a_condition_of_any_size_must_turn_out_single(self):
        graph = model(x=(np.float32, [2, 3, 4]), a=(bool, [None]))
        graph.node("If", "a", outputs="y", then_branch=branch("Neg", "x"), else_branch=branch("Abs", "x"))
        load(graph, "y")
        self.check({"x": X, "a": [True]}, y=-X)
        for count in (0, 2):
            with self.assertRaisesRegex(Refused, "not one"):
                self.check({"x": X, "a": np.ones(count, bool)})

    def test_split_needs_no_rank(self):
        graph = model(x=(np.float32, None))
        graph.node("Split", "x", outputs=["left", "right"], axis=-1)
        load(graph, "left", "right")
        for x in (X, X[0]):
            self.check({"x": x}, left=x[..., :2], right=x[..., 2:])
        with self.assertRaises(Refused):
            self.check({"x": X[..., :3]})

    def test_branches_may_be_constants_of_half_floats(self):
        graph = model(a=(bool, []))
        one, two = (branch("Constant", value=np.float16(numbers)) for numbers in ([1], [2, 2]))
        graph.node("Neg", graph.node("If", "a", then_branch=one, else_branch=two), outputs="y")
        load(graph, "y")
        self.check({"a": True}, y=[-1])
        self.check({"a": False}, y=[-2, -2])

    def test_nesting_is_bounded(self):
        inner = branch("Identity", "a")
        for _ in range(100):
            inner = branch("If", "a", then_branch=inner, else_branch=branch("Not", "a"))
        graph = model(a=(bool, []))
        graph.node("If", "a", outputs="y", then_branch=inner, else_branch=inner)
        self.assert_refused(graph, "nest more than")


class Loop(Case):
    def test_a_body_may_declare_its_counters_as_vectors_and_read_sizes_from_outside(self):
        graph = model(x=(np.float32, [2, 3, 4]), count=(np.int64, []))
        graph.node("Shape", "x", start=1, outputs="sizes")
        is_wide = graph.node("Greater", graph.node("Gather", "sizes", ints(1)), ints(3))
        graph.node("Cast", is_wide, to=7, outputs="one")
        body = Graph()
        body.input("i", np.int64, [1])
        body.output(body.node("Identity", body.input("goes_on", bool, [1]), outputs="still"))
        body.output(body.node("Concat", "i", "sizes", "one", axis=0, outputs="row"))
        graph.node("Loop", "count", np.array(True), body=body, outputs="y")
        load(graph, "y")
        self.check({"x": X, "count": 2}, y=[[0, 3, 4, 1], [1, 3, 4, 1]])

    def test_a_history_is_held_to_the_limit_on_tensors(self):
        graph, body = model(x=(np.float32, [2, 3, 4]), count=(np.int64, [])), subgraph("i", "goes_on")
        body.output(body.node("Identity", "goes_on", outputs="still"))
        body.output(body.node("Neg", "x", outputs="row"))
        graph.output(graph.node("Loop", "count", np.array(True), body=body, outputs="y"))
        with Daemon("--max-tensor-size", 100 * X.nbytes) as limited:
            limited.load("m", graph.to_bytes())
            np.testing.assert_array_equal(limited.client.infer("m", {"x": X, "count": np.array(100)})["y"], [-X] * 100)
            with self.assertRaisesRegex(Refused, "outgrew --max-tensor-size"):
                limited.client.infer("m", {"x": X, "count": np.array(101)})

    def test_a_scanned_value_must_keep_its_shape(self):
        graph, body = model(count=(np.int64, [])), subgraph("i", "goes_on")
        body.output(body.node("Identity", "goes_on", outputs="still"))
        body.output(body.node("Range", np.int64(0), "i", np.int64(1), outputs="row"))
        graph.node("Loop", "count", np.array(True), body=body, outputs="y")
        load(graph, "y")
        with self.assertRaisesRegex(Refused, "a scanned output changed its shape"):
            self.check({"count": 3})

    def test_a_carried_value_grows_while_another_is_scanned(self):
        body = subgraph("i", "go", "list")
        item = body.node("Mul", body.node("Cast", "i", to=1), "step")
        body.output("go")
        body.output(body.node("Concat", "list", item, axis=0))
        body.output(item)
        graph = model(n=(np.int64, []), step=(np.float32, [1]))
        graph.node("Loop", "n", None, np.zeros(0, np.float32), outputs=["y", "items"], body=body)
        load(graph, "y", "items")
        for n in (4, 0, 1):
            y = 3 * np.arange(n)
            self.check({"n": np.int64(n), "step": np.float32([3])}, y=y, items=y.reshape(n, 1))

    def test_the_condition_ends_it_and_a_rank_may_change(self):
        body = subgraph("i", "go", "x")
        body.output(body.node("Less", "i", np.int64(2)))
        body.output(body.node("Unsqueeze", "x", ints(0)))
        graph = model(start=(np.float32, X.shape), go=(bool, []))
        graph.node("Loop", None, "go", "start", outputs="y", body=body)
        load(graph, "y")
        self.check({"start": X, "go": True}, y=X[None, None, None])
        self.check({"start": X, "go": False}, y=X)

    def test_a_size_that_holds_only_at_first_decides_no_branch(self):
        body = subgraph("i", "go", "x")
        is_first = body.node("Equal", body.node("Size", "x"), np.int64(1))
        twice = branch("Concat", "x", "x", axis=0)
        body.output("go")
        body.output(body.node("If", is_first, then_branch=twice, else_branch=branch("Add", "x", "x")))
        graph = model(start=(np.float32, [1]))
        graph.node("Loop", np.int64(3), None, "start", outputs="y", body=body)
        load(graph, "y")
        self.check({"start": np.float32([1])}, y=[4, 4])


class Scan(Case):
    def running_sum(self, **attributes):
        body = subgraph("sum", "a", "b")
        total = body.node("Add", "sum", body.node("Mul", "a", "b"))
        body.output(total)
        body.output(total)
        graph = model(p=(np.float32, [2, None, 4]), q=(np.float32, [None]))
        start = np.zeros((2, 4), np.float32)
        graph.node("Scan", start, "p", "q", outputs=["y", "sums"], body=body, num_scan_inputs=2, **attributes)
        load(graph, "y", "sums")

    def test_axes_and_directions(self):
        self.running_sum(
            scan_input_axes=[-2, 0], scan_input_directions=[1, 0], scan_output_axes=[-1], scan_output_directions=[1]
        )
        q = np.float32([1, 10, 100])
        sums = np.cumsum(X[:, ::-1] * q[:, None], 1)
        self.check({"p": X, "q": q}, y=sums[:, -1], sums=sums[:, ::-1].transpose(0, 2, 1))

    def test_lengths_must_agree(self):
        self.running_sum(scan_input_axes=[1, 0])
        for length in (2, 4):
            with self.assertRaises(Refused):
                self.check({"p": X, "q": np.ones(length, np.float32)})


class Functions(Case):
    def test_attributes_pass_through_calls_with_defaults_and_absent_inputs(self):
        inner = Graph()
        inner.node("Clip", inner.node("LeakyRelu", "x", alpha=Reference("slope")), None, "top", outputs="y")
        outer = Graph()
        outer.node("Inner", "x", "top", outputs="y", domain="local", slope=Reference("leak"))
        graph = model(x=(np.float32, [2]))
        graph.function("Outer", outer, ["x", "top"], ["y"])
        graph.function("Inner", inner, ["x", "top"], ["y"], slope=0.5)
        graph.node("Outer", "x", np.float32(1), outputs="given", domain="local", leak=0.25)
        graph.node("Outer", "x", outputs="default", domain="local")
        load(graph, "given", "default")
        self.check({"x": np.float32([-8, 8])}, given=[-2, 1], default=[-4, 8])

    def test_references_reach_into_subgraphs(self):
        body = Graph()
        leaky = branch("LeakyRelu", "v", alpha=Reference("slope"))
        body.node("If", "c", outputs="r", then_branch=leaky, else_branch=branch("Neg", "v"))
        graph = model(x=(np.float32, [1]), a=(bool, []))
        graph.function("F", body, ["v", "c"], ["r"])
        graph.node("F", "x", "a", outputs="y", domain="local", slope=0.5)
        load(graph, "y")
        self.check({"x": np.float32([-8]), "a": True}, y=[-4])

    def chain(self, bodies):
        graph = model(x=(np.float32, [1]))
        for index, callees in enumerate(bodies):
            body, value = Graph(), "x"
            for callee in callees:
                value = body.node(callee, value, domain="local" if callee.startswith("F") else "")
            graph.function(f"F{index}", body, ["x"], [value])
        graph.node("F0", "x", outputs="y", domain="local")
        return graph

    def test_recursion_is_refused(self):
        self.assert_refused(self.chain([["F1"], ["F0"]]), "calls itself")

    def test_an_operator_inside_is_named(self):
        self.assert_refused(self.chain([["F1", "Neg"], ["Mystery"]]), "unsupported: operator Mystery$")

    def test_small_calls_are_charged_for_their_work(self):
        def doubling(depth):
            return self.chain([[f"F{index + 1}"] * 2 for index in range(depth)] + [["Identity"]])

        load(doubling(13), "y")
        self.check({"x": np.float32([3])}, y=[3])
        self.assert_refused(doubling(17), "expand too far")

    def test_expansion_is_bounded(self):
        graph = self.chain([[f"F{index + 1}"] * 2 for index in range(40)])
        leaf = Graph()
        leaf.node("Identity", "x", outputs="y", name="long" * 1000)
        graph.function("F40", leaf, ["x"], ["y"])
        self.assert_refused(graph, "expand too far")
