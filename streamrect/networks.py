"""Runs the neural networks, through LiteRT."""

from collections.abc import Callable
from functools import cache

from ai_edge_litert.interpreter import Interpreter

from streamrect.arrays import Floats
from streamrect.weights import Weights

Network = Callable[[Floats], list[Floats]]
"""Takes one picture and gives each output, without the batch axis."""


@cache
def load_network(weights: Weights) -> Network:
    """One copy for each process, shared by all its sources."""
    # Workers already fill the cores, and one thread keeps results the same everywhere.
    interpreter = Interpreter(model_content=weights.path().read_bytes(), num_threads=1)
    interpreter.allocate_tensors()
    entrance = interpreter.get_input_details()[0]["index"]
    exits = [output["index"] for output in interpreter.get_output_details()]

    def run(picture: Floats) -> list[Floats]:
        interpreter.set_tensor(entrance, picture[None])
        interpreter.invoke()
        return [interpreter.get_tensor(index)[0] for index in exits]

    return run
