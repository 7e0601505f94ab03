"""Runs the neural networks, through LiteRT."""

import struct
from collections.abc import Callable
from functools import cache

from ai_edge_litert.interpreter import Interpreter

from streamrect.arrays import Floats
from streamrect.weights import Weights

Network = Callable[[Floats], list[Floats]]
"""Takes one picture and gives each output, without the batch axis."""


@cache
def load_network(weights: Weights, tensors: tuple[int, ...] = ()) -> Network:
    """One copy for each process, shared by all its sources.

    Given tensors by number, it answers with those, so that inner layers can be read.
    """
    model = weights.path().read_bytes()
    return build_network(_with_outputs(model, tensors) if tensors else model)


def build_network(model: bytes, input_shape: tuple[int, ...] = ()) -> Network:
    # Workers already fill the cores, and one thread keeps results the same everywhere.
    interpreter = Interpreter(model_content=model, num_threads=1)
    entrance = interpreter.get_input_details()[0]["index"]
    if input_shape:
        interpreter.resize_tensor_input(entrance, input_shape)
    interpreter.allocate_tensors()
    exits = [output["index"] for output in interpreter.get_output_details()]

    def run(picture: Floats) -> list[Floats]:
        interpreter.set_tensor(entrance, picture[None])
        interpreter.invoke()
        return [interpreter.get_tensor(index)[0] for index in exits]

    return run


def _with_outputs(model: bytes, tensors: tuple[int, ...]) -> bytes:
    """Append a list to a model's FlatBuffer, and point `subgraphs[0].outputs` at it.

    LiteRT can keep every inner tensor instead, but then runs several times slower.
    """

    def read(layout: str, at: int) -> int:
        return int(struct.unpack_from(layout, model, at)[0])

    def follow(at: int) -> int:
        return at + read("<I", at)

    def field(table: int, number: int) -> int:
        return table + read("<H", table - read("<i", table) + 4 + 2 * number)

    subgraphs = follow(field(follow(0), 2))
    outputs = field(follow(subgraphs + 4), 2)
    patched = bytearray(model + bytes(-len(model) % 4))
    struct.pack_into("<I", patched, outputs, len(patched) - outputs)
    return bytes(patched) + struct.pack(f"<I{len(tensors)}i", len(tensors), *tensors)
