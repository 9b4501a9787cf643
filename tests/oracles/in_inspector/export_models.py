"""Runs in Inspector's environment: exports small models, runs them, and asks Inspector about them.

Usage: export_models.py FOLDER [MODEL...]

Each model gets a folder with model.pte, etrecord.bin, profile.etdp (timings alone), run.etdp and
run.debug.bin (values too), reference.npz (the float model's outputs, from forward hooks),
inspector.json, and torch.json (what PyTorch itself counts).
"""

import json
import sys
import warnings
from dataclasses import dataclass
from pathlib import Path

import executorch.kernels.quantized  # noqa: F401
import numpy as np
import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.backends.xnnpack.quantizer.xnnpack_quantizer import (
    XNNPACKQuantizer,
    get_symmetric_quantization_config,
)
from executorch.devtools.inspector import Inspector, TimeScale
from executorch.exir import ExecutorchBackendConfig, to_edge_transform_and_lower
from executorch.extension.pybindings.portable_lib import _load_for_executorch_from_buffer
from torch import nn
from torch.utils.flop_counter import FlopCounterMode
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

PROFILED_RUNS = 12
LOGGED_RUNS = 3


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.conv1 = nn.Conv2d(width, width, 3, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(width)
        self.bn1.running_mean.normal_(0, 0.2)
        self.bn1.running_var.uniform_(0.2, 2)
        self.conv2 = nn.Conv2d(width, width, 3, padding=1, groups=2)
        self.relu = nn.ReLU(inplace=True)

    def forward(self, x):
        out = self.relu(self.bn1(self.conv1(x)))
        out = self.conv2(out)
        out += x
        return self.relu(out)


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(2, 4, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2))
        self.block = Block(4)
        self.pool = nn.AdaptiveAvgPool2d(1)
        self.flatten = nn.Flatten()
        self.fc = nn.Linear(4, 5)

    def forward(self, x):
        x = self.block(self.stem(x))
        return self.fc(self.flatten(self.pool(x)))


class Chain(nn.Module):
    """`wide` does by far the most work."""

    def __init__(self):
        super().__init__()
        self.first = nn.Conv2d(1, 4, 3, padding=1)
        self.second = nn.Conv2d(4, 4, 1)
        self.wide = nn.Conv2d(4, 4, 9, padding=4)
        self.last = nn.Conv2d(4, 2, 1)
        self.fc = nn.Linear(2 * 8 * 8, 6)

    def forward(self, x):
        x = torch.relu(self.first(x))
        x = self.second(x)
        x = torch.relu(self.wide(x))
        x = self.last(x)
        return self.fc(x.flatten(1))


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Linear(3, 8)
        self.encoder = nn.TransformerEncoderLayer(8, 2, 16, dropout=0.0, batch_first=True)
        self.head = nn.Linear(8, 4)

    def forward(self, x):
        return self.head(self.encoder(self.embed(x)).mean(1))


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(3, 4, batch_first=True)
        self.head = nn.Linear(4, 2)

    def forward(self, x):
        steps, (hidden, _) = self.lstm(x)
        return self.head(steps[:, -1]), hidden


class Shared(nn.Module):
    """One module runs twice, there are three outputs, and XNNPACK cannot take `cumsum`."""

    def __init__(self):
        super().__init__()
        self.twice = nn.Linear(6, 6)
        self.left = nn.Linear(6, 3)
        self.right = nn.Linear(6, 3)

    def forward(self, x):
        x = torch.cumsum(self.twice(x), 1)
        x = self.twice(x)
        return self.right(x), self.left(x), x


class Branching(nn.Module):
    def __init__(self):
        super().__init__()
        self.yes = nn.Conv2d(2, 2, 1)
        self.no = nn.Sequential(nn.Conv2d(2, 2, 1), nn.Sigmoid())
        self.after = nn.Conv2d(2, 1, 1)

    def forward(self, x):
        x = torch.cond(x.sum() > 0, lambda x: self.yes(x), lambda x: self.no(x), (x,))
        return self.after(x)


class Stateful(nn.Module):
    """It writes to a buffer."""

    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(3, 4))
        self.fc = nn.Linear(4, 4)

    def forward(self, x):
        x = x.sin() * 2
        self.total.add_(x)
        return self.fc(x)


@dataclass
class Recipe:
    model: type
    shape: tuple
    quantized: bool = False
    delegated: str = ""  # "whole", or "each" for a delegate call for each operator
    bad_scale_after: str = ""  # the module whose output gets a scale that is far too small
    stack_traces: bool = False


IMAGE, SMALL_IMAGE = (1, 2, 8, 8), (1, 1, 8, 8)
RECIPES = {
    "residual": Recipe(Residual, IMAGE, stack_traces=True),
    "residual_xnnpack": Recipe(Residual, IMAGE, delegated="whole"),
    "residual_int8_xnnpack": Recipe(Residual, IMAGE, quantized=True, delegated="whole"),
    "residual_int8_each": Recipe(Residual, IMAGE, quantized=True, delegated="each"),
    "chain": Recipe(Chain, SMALL_IMAGE),
    "chain_int8": Recipe(Chain, SMALL_IMAGE, quantized=True),
    "chain_int8_bad": Recipe(Chain, SMALL_IMAGE, quantized=True, bad_scale_after="second"),
    "chain_int8_each": Recipe(Chain, SMALL_IMAGE, quantized=True, delegated="each"),
    "chain_int8_each_bad": Recipe(
        Chain, SMALL_IMAGE, quantized=True, delegated="each", bad_scale_after="second"
    ),
    "attention": Recipe(Attention, (1, 5, 3)),
    "attention_xnnpack": Recipe(Attention, (1, 5, 3), delegated="whole"),
    "recurrent": Recipe(Recurrent, (1, 3, 3)),
    "shared": Recipe(Shared, (2, 6)),
    "shared_xnnpack": Recipe(Shared, (2, 6), delegated="whole"),
    "branching": Recipe(Branching, (1, 2, 3, 3)),
    "branching_xnnpack": Recipe(Branching, (1, 2, 3, 3), delegated="whole"),
    "stateful": Recipe(Stateful, (3, 4)),
}


def quantized(model, inputs, recipe):
    config = get_symmetric_quantization_config(is_per_channel=bool(recipe.delegated))
    graph = torch.export.export(model, (inputs[0],)).module()
    graph = prepare_pt2e(graph, XNNPACKQuantizer().set_global(config))
    for each in inputs:
        graph(each)
    graph = convert_pt2e(graph)
    for node in graph.graph.nodes:
        paths = [path for path, _ in node.meta.get("nn_module_stack", {}).values()]
        if "conv2d" in str(node.target) and paths[-1] == recipe.bad_scale_after:
            (quantize,) = node.users
            for each in (quantize, *quantize.users):
                each.update_arg(1, each.args[1] / 8)
    graph.recompile()
    return graph


def hooked_outputs(model, inputs):
    outputs = {}

    def keep(name, value):
        first = value[0] if isinstance(value, tuple) else value
        outputs.setdefault(name, []).append(first.detach().numpy().copy())

    hooks = [
        module.register_forward_hook(lambda _, __, out, name=name: keep(name, out))
        for name, module in model.named_modules()
        if name and not isinstance(model, Branching)  # torch.cond forbids side effects
    ]
    for each in inputs:
        results = model(each)
        for number, result in enumerate(results if isinstance(results, tuple) else [results]):
            keep(f"output{number or ''}", result)
    for hook in hooks:
        hook.remove()
    return outputs


def run(program, inputs, path, with_values):
    size = 1 << 18 if with_values else 0
    module = _load_for_executorch_from_buffer(program, enable_etdump=True, debug_buffer_size=size)
    for each in inputs:
        module.forward((each,))
    buffer = path.with_suffix(".debug.bin")
    module.write_etdump_result_to_file(str(path), str(buffer) if with_values else None)


def inspected(folder):
    inspector = Inspector(
        str(folder / "profile.etdp"),
        etrecord=str(folder / "etrecord.bin"),
        target_time_scale=TimeScale.NS,
    )
    return [
        {
            "name": event.name,
            "instruction": event._instruction_id,
            "backend": event.delegate_backend_name,
            "times": event.perf_data.raw,
            "stack_traces": event.stack_traces,
            "modules": {
                node: [path for path, _ in (stack or {}).values()]
                for node, stack in event.module_hierarchy.items()
            },
        }
        for block in inspector.event_blocks
        for event in block.events
        if not event.is_delegated_op
    ]


def export(recipe, folder):
    torch.manual_seed(1)
    model = recipe.model().eval()
    inputs = [torch.randn(recipe.shape) for _ in range(PROFILED_RUNS)]
    np.savez(folder / "reference.npz", **hooked_outputs(model, inputs[:LOGGED_RUNS]))
    if recipe.model in (Residual, Chain, Shared):
        with FlopCounterMode(display=False) as counter:
            model(inputs[0])
        weights = sum(4 * each.numel() for each in model.parameters())
        counts = {"macs": counter.get_total_flops() // 2, "parameter_bytes": weights}
        (folder / "torch.json").write_text(json.dumps(counts))
    if recipe.quantized:
        model = quantized(model, inputs, recipe)
    partitioners = [XnnpackPartitioner(per_op_mode=recipe.delegated == "each")]
    program = to_edge_transform_and_lower(
        torch.export.export(model, (inputs[0],)),
        partitioner=partitioners if recipe.delegated else None,
        generate_etrecord=True,
    ).to_executorch(ExecutorchBackendConfig(emit_stacktrace=recipe.stack_traces))
    (folder / "model.pte").write_bytes(program.buffer)
    record = program.get_etrecord()
    record.update_representative_inputs([inputs[0]])
    record.save(str(folder / "etrecord.bin"))
    run(program.buffer, inputs, folder / "profile.etdp", with_values=False)
    run(program.buffer, inputs[:LOGGED_RUNS], folder / "run.etdp", with_values=True)
    (folder / "inspector.json").write_text(json.dumps(inspected(folder)))


def main(root, *names):
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    for name in names or RECIPES:
        folder = Path(root, name)
        folder.mkdir(parents=True, exist_ok=True)
        try:
            export(RECIPES[name], folder)
        except Exception as error:  # one model's failure must not hide the others' results
            (folder / "failure.txt").write_text(repr(error))


if __name__ == "__main__":
    main(*sys.argv[1:])
