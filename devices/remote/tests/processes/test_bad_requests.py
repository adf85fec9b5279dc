"""Requests that no sound client sends get a status, and the worker goes on."""

import random
import unittest

import grpc
from harness import CLASSIFY, PATIENCE, on, tenon, tenon_worker
from tensorflow.core.framework import attr_value_pb2, function_pb2, tensor_pb2, types_pb2

EAGER = "/tensorflow.eager.EagerService/"
METHODS = ["CreateContext", "UpdateContext", "Enqueue", "RunComponentFunction", "CloseContext"]
CONTEXT = (7).to_bytes(8, "little")


def field(number: int, *parts: bytes) -> bytes:
    """A field that has a length."""
    body, head = b"".join(parts), [number << 3 | 2]
    size = len(body)
    while size >= 128:
        head.append(size & 127 | 128)
        size >>= 7
    return bytes([*head, size]) + body


def tensor(dtype: int, size: int, **values: object) -> tensor_pb2.TensorProto:
    return tensor_pb2.TensorProto(dtype=dtype, tensor_shape={"dim": [{"size": size}]}, **values)


def send(value: tensor_pb2.TensorProto) -> bytes:
    return field(3, field(2, value.SerializeToString()))


def operation(name: str, *fields: bytes) -> bytes:
    return field(2, field(2, name.encode()), *fields)


class BadRequests(unittest.TestCase):
    def setUp(self) -> None:
        self.worker = tenon_worker("--max-memory", "64M")
        self.channel = self.enterContext(grpc.insecure_channel(self.worker.address))
        self.assertEqual(self.call("CreateContext", b"\x39" + CONTEXT), "OK")

    def tearDown(self) -> None:
        self.assertIn("[8]", tenon(*CLASSIFY, *on(self.worker.address)).stdout)

    def call(self, method: str, request: bytes) -> str:
        try:
            self.channel.unary_unary(EAGER + method)(request, timeout=PATIENCE)
        except grpc.RpcError as error:
            self.assertNotIn("panicked", error.details())
            return error.code().name
        return "OK"

    def enqueue(self, item: bytes) -> str:
        return self.call("Enqueue", b"\x09" + CONTEXT + field(3, item))

    def test_each_fault_has_its_status(self) -> None:
        vast = tensor(types_pb2.DT_FLOAT, 1 << 29, float_val=[1])
        constant = attr_value_pb2.AttrValue(tensor=vast)
        function = function_pb2.FunctionDef(node_def=[{"attr": {"value": constant}}])
        cases = {
            "RESOURCE_EXHAUSTED": [
                send(vast),
                operation(
                    "Const", field(5, field(1, b"value"), field(2, constant.SerializeToString()))
                ),
                field(4, field(1, function.SerializeToString())),
            ],
            "INVALID_ARGUMENT": [
                send(tensor(types_pb2.DT_FLOAT, -2)),
                send(tensor(types_pb2.DT_FLOAT, 2, tensor_content=b"abc")),
                send(tensor(types_pb2.DT_STRING, 100_000, string_val=[b"x" * 10_000])),
                operation("Neg"),
                operation("Neg", field(10, field(1, b"\x08\x63"))),
                operation("_Send"),
                operation("_Recv"),
                field(4, field(1, b"\xff")),
            ],
            "NOT_FOUND": [operation("NoSuchOp")],
            "UNIMPLEMENTED": [send(tensor(types_pb2.DT_RESOURCE, 1)), field(7), b""],
        }
        for status, items in cases.items():
            self.assertEqual([self.enqueue(item) for item in items], [status] * len(items))
        self.assertEqual(self.call("CreateContext", b"\x39" + CONTEXT), "INVALID_ARGUMENT")
        self.assertEqual(self.call("Enqueue", b""), "ABORTED")
        self.assertEqual(self.call("NoSuchMethod", b""), "UNIMPLEMENTED")

    def test_damaged_requests_do_no_harm(self) -> None:
        dice = random.Random(1)
        value = tensor(types_pb2.DT_INT32, 2, int_val=[3, 4]).SerializeToString()
        sound = operation("AddV2", *[field(10, field(2, value))] * 2)
        self.assertEqual(self.enqueue(sound), "OK")
        for _ in range(500):
            damaged = bytearray(sound)
            damaged[dice.randrange(len(sound))] = dice.randrange(256)
            self.assertNotEqual(self.enqueue(bytes(damaged)), "UNAVAILABLE")
            noise = dice.randbytes(dice.randrange(20))
            self.assertNotEqual(self.call(dice.choice(METHODS), noise), "UNAVAILABLE")
