"""Classifies handwritten digits with a small int8 network, and traces it.

    etwire run digits.py -o digits.etw
    etwire report digits.etw

Spans, tensors and buffers are made once, at load, and reused in every run.
"""

from array import array

import digits_model as model

import etwire
from etwire import hooks

CHAIN = 0
NO_ID = -1
PROGRAM_OUTPUTS = 1  # the debug level at which the hooks log what a model returns


class Layer:
    """Owns an int8 output, and the span and tensor that trace it."""

    def __init__(self, tracer: etwire.Tracer, name: str, handle: int, sizes: tuple) -> None:
        self.tracer = tracer
        self.name = name
        self.handle = handle
        self.span = tracer.span(name)
        count = 1
        for size in sizes:
            count *= size
        self.output = array("b", bytes(count))
        # The scale travels with the values, so `etwire compare` can take a float reference.
        scale = model.SCALES[name]
        self.tensor = etwire.Tensor(self.output, etwire.ScalarType.CHAR, sizes, scale=scale)

    def run(self, inputs: array) -> array:
        # The handle ties together the events and values of one layer.
        self.tracer.set_chain_debug_handle(CHAIN, self.handle)
        with self.span:
            self.compute(inputs)
        hooks.event_tracer_log_output_delegate(self.tracer, self.name, NO_ID, self.tensor)
        return self.output

    def compute(self, inputs: array) -> None:
        raise NotImplementedError


class Dense(Layer):
    lowest = -128

    def load(self, weights: bytes, biases: tuple, multiplier: int, shift: int) -> None:
        self.weights = array("b", weights)
        self.biases = biases
        self.multiplier = multiplier
        self.shift = shift
        self.depth = len(weights) // len(biases)
        self.columns = len(self.output) // len(biases)
        self.metadata = bytes("gemm %dx%dx%d" % (len(biases), self.depth, self.columns), "utf-8")

    def compute(self, inputs: array) -> None:
        # A delegate event by int id, as a backend reports a kernel. Metadata is any bytes.
        entry = hooks.event_tracer_start_profiling_delegate(self.tracer, None, self.handle)
        at = 0
        for channel in range(len(self.biases)):
            for column in range(self.columns):
                total = dot(self.weights, channel, inputs, column, self.depth)
                self.output[at] = self.requantise(total + self.biases[channel])
                at += 1
        hooks.event_tracer_end_profiling_delegate(self.tracer, entry, self.metadata)

    def requantise(self, total: int) -> int:
        rounded = (total * self.multiplier + (1 << (self.shift - 1))) >> self.shift
        return max(self.lowest, min(127, rounded))


class Conv(Dense):
    """A 3x3 convolution and a ReLU: a dense layer applied to every patch of its input."""

    lowest = 0

    def load(self, weights: bytes, biases: tuple, multiplier: int, shift: int) -> None:
        super().load(weights, biases, multiplier, shift)
        self.side = int(self.columns**0.5 + 0.5) + 2
        self.patches = array("b", bytes(self.columns * self.depth))
        self.gather_name = self.name + ".im2col"

    def compute(self, inputs: array) -> None:
        # A delegate event by name.
        entry = hooks.event_tracer_start_profiling_delegate(self.tracer, self.gather_name, NO_ID)
        gather_patches(inputs, self.side, self.patches)
        hooks.event_tracer_end_profiling_delegate(self.tracer, entry)
        super().compute(self.patches)


class MaxPool(Layer):
    """From 4x4 to 2x2 in each channel."""

    def compute(self, inputs: array) -> None:
        for at in range(len(self.output)):
            i = at // 2 * 8 + at % 2 * 2
            self.output[at] = max(inputs[i], inputs[i + 1], inputs[i + 4], inputs[i + 5])


def dot(left: array, left_row: int, right: array, right_row: int, width: int) -> int:
    offset = (right_row - left_row) * width
    total = 0
    for i in range(left_row * width, (left_row + 1) * width):
        total += left[i] * right[i + offset]
    return total


def gather_patches(inputs: array, side: int, patches: array) -> None:
    at = 0
    for row in range(side - 2):
        for column in range(side - 2):
            for corner in range(row * side + column, len(inputs), side * side):
                for i in range(9):
                    patches[at] = inputs[corner + i // 3 * side + i % 3]
                    at += 1


def load_network(tracer: etwire.Tracer) -> list[Layer]:
    conv1 = Conv(tracer, "conv1", 1, (1, 8, 6, 6))
    conv2 = Conv(tracer, "conv2", 2, (1, 12, 4, 4))
    pool = MaxPool(tracer, "pool", 3, (1, 12, 2, 2))
    fc = Dense(tracer, "fc", 4, (1, 10))
    conv1.load(*model.CONV1)
    conv2.load(*model.CONV2)
    fc.load(*model.FC)
    return [conv1, conv2, pool, fc]


def classify_images(tracer: etwire.Tracer, runs: int) -> None:
    tracer.set_event_tracer_debug_level(PROGRAM_OUTPUTS)

    hooks.event_tracer_create_event_block(tracer, "Default")
    with tracer.span("load"):
        layers = load_network(tracer)
    inference = tracer.span("inference")
    image = array("b", bytes(64))

    for run in range(runs):
        index = run % len(model.LABELS)
        for i in range(64):  # stands in for a sensor
            image[i] = model.IMAGES[index * 64 + i]

        # Inspector expects runs with the same input index to have the same values.
        hooks.event_tracer_set_bundled_input_index(tracer, index)
        hooks.event_tracer_create_event_block(tracer, "Execute")
        with inference:
            scores = image
            for layer in layers:
                scores = layer.run(scores)
            tracer.set_chain_debug_handle(-1, 0)  # what follows belongs to no layer
        hooks.event_tracer_log_evalue_output(tracer, layers[-1].tensor)

        digit = 0
        for i in range(len(scores)):
            if scores[i] > scores[digit]:
                digit = i
        tracer.counter("top_score", scores[digit])
        print("run", run, "read", digit, "label", model.LABELS[index])


def main(runs: int = 20) -> None:
    with etwire.Tracer() as tracer:
        classify_images(tracer, runs)


if __name__ == "__main__":
    main()
