"""CLASSIFY, DETECT, and images in INFER, as docs/socket-protocol.md has them."""

import numpy as np
from support import frames
from support.frames import CLASSIFY, DETECT, INFER, Tensor, frame, image_frame
from support.socket_serving import SocketTest
from support.vision import load_swatch_models, plain, scores_of, swatch

TEAL = (10, 200, 150)


class Images(SocketTest):
    arguments = ("--socket-port", 0)

    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        load_swatch_models(cls.daemon)

    def ask(self, connection, kind, model, file, *records, **fields):
        connection.send(image_frame(kind, next(connection.ids), model, file, *records, **fields))
        return connection.read()

    def test_classes_come_best_first_with_their_labels(self):
        for connection in (self.dial(), self.dial(tcp=True)):
            reply = self.ask(connection, CLASSIFY, "colours", swatch(TEAL), top=2)
            self.assertEqual((reply.type, reply.model_version, reply.width, reply.height), (CLASSIFY, 1, 16, 4))
            indices, labels, scores, boxes = zip(*reply.findings, strict=True)
            self.assertEqual((indices, labels, boxes), ((1, 2), ("grün", "blue"), ([0] * 4,) * 2))
            np.testing.assert_allclose(scores, scores_of(TEAL)[1:], rtol=1e-5)
        findings = self.ask(connection, CLASSIFY, "bare", swatch(TEAL)).findings
        self.assertEqual([finding[:2] for finding in findings], [(1, ""), (2, ""), (0, "")])

    def test_boxes_are_in_the_images_pixels_and_above_the_threshold(self):
        connection = self.dial()
        wanted = [("blue", [2, 1, 10, 3]), ("red", [8, 0, 16, 2]), ("grün", [0, 0, 4, 1])]
        for count, fields in [(2, {}), (3, {"threshold_ppm": 1}), (0, {"threshold_ppm": 10**6}), (1, {"top": 1})]:
            reply = self.ask(connection, DETECT, "boxes", swatch(TEAL), **fields)
            self.assertEqual(reply.type, DETECT)
            self.assertEqual([(label, box) for _, label, _, box in reply.findings], wanted[:count])

    def test_an_image_is_one_row_of_an_input(self):
        reply = self.ask(self.dial(), INFER, "colours", swatch(TEAL), name="pixels")
        np.testing.assert_allclose(reply["scores"], [scores_of(TEAL)], rtol=1e-5)

    def test_each_of_many_calls_in_flight_gets_its_own_answer(self):
        connection = self.dial()
        files = {i: plain(i, 50 - i, (i, 0, 0)) if i % 7 else b"GIF89a" for i in range(1, 50)}
        connection.send(b"".join(image_frame(CLASSIFY, i, "colours", file) for i, file in files.items()))
        replies = {reply.id: reply for reply in (connection.read() for _ in files)}
        for i in files:
            if i % 7:
                self.assertEqual(replies[i].width, i)
                self.assertAlmostEqual(replies[i].findings[0][2], scores_of((i, 0, 0))[0], places=5)
            else:
                self.assert_error(replies[i], "unsupported_media", "GIF")

    def test_a_bad_call_is_refused_and_the_connection_goes_on(self):
        connection, file = self.dial(), swatch(TEAL)
        again = Tensor("pixels", "uint8", (len(file),), size=len(file)).field(frames.IMAGE)
        for words, kind, model, data, records, fields in [
            ("cut short", CLASSIFY, "colours", file[:-20], [], {}),
            ("empty", DETECT, "boxes", b"", [], {}),
            ("no images", CLASSIFY, "double", file, [], {}),
            ("call classify", DETECT, "colours", file, [], {}),
            ("only a call to detect", CLASSIFY, "colours", file, [], {"threshold_ppm": 5}),
            ("1000001", DETECT, "boxes", file, [], {"threshold_ppm": 10**6 + 1}),
            ("one image", CLASSIFY, "colours", file, [again], {}),
            ("one image", CLASSIFY, "colours", file, [Tensor("scores").field(frames.OUTPUT)], {}),
            ("more than once", INFER, "colours", file, [again], {"name": "pixels"}),
            ("'other'", INFER, "colours", file, [], {"name": "other"}),
            ("stream", INFER, "colours", file, [], {"name": "pixels", "flags": frames.STREAM}),
        ]:
            with self.subTest(words):
                self.assert_error(self.ask(connection, kind, model, data, *records, **fields), "invalid", words)
        self.assert_error(connection.call(CLASSIFY, model="colours"), "invalid", "one image")
        self.assert_error(self.ask(connection, CLASSIFY, "absent", file), "not_found")
        for words, image in [
            ("overrun", Tensor("", "uint8", (65,), size=65)),
            ("takes 9 bytes", Tensor("", "uint8", (9,), size=900)),
            ("UINT8", Tensor("", "float32", (1,), size=4)),
            ("in the frame", Tensor("", "uint8", (9,), region=1, size=9)),
        ]:
            reply = connection.call(CLASSIFY, image.field(frames.IMAGE), model="colours", data=bytes(64))
            self.assert_error(reply, "invalid", words)
        self.assert_serves(connection)

    def test_a_waiting_question_can_be_cancelled_or_replaced(self):
        connection = self.dial()
        with self.workers_held():
            connection.send(image_frame(CLASSIFY, 7, "colours", swatch(TEAL), feed=1))
            self.await_scheduling("colours", waiting=1)
            connection.send(image_frame(CLASSIFY, 8, "colours", swatch(TEAL), feed=1))
            replaced = connection.read()
            connection.send(frame(frames.CANCEL, 8))
            cancelled = connection.read()
        self.assertEqual([(r.id, r.error) for r in (replaced, cancelled)], [(7, "replaced"), (8, "cancelled")])

    def test_a_client_may_leave_in_the_middle_of_it_all(self):
        connection = self.dial()
        calls = b"".join(image_frame(CLASSIFY, i, "colours", plain(500, 500, TEAL)) for i in range(1, 5))
        connection.send(calls[:-100])
        connection.close()
        self.assertEqual(self.ask(self.dial(), CLASSIFY, "colours", swatch(TEAL)).findings[0][0], 1)
