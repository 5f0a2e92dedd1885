"""Which gradients the reference has, and the output gradients that a backward pass starts from."""

from collections.abc import Sequence

import torch
from torch import nn

from sandbox.check.draws import Inputs
from sandbox.check.step import GRADIENT, Backward, TrainingStep
from sandbox.errors import ProblemError
from sandbox.link.values import Spec, flatten


def plan_backward(
    model: nn.Module, inputs: Inputs, wanted: Sequence[int], statistics: Sequence[str]
) -> Backward:
    """Of the wanted inputs and the trained parameters, it keeps those that the output reaches."""
    trained = {name: name for name, each in model.named_parameters() if each.requires_grad}
    plan = Backward(
        outputs=(),
        inputs=tuple(wanted),
        parameters=trained,
        statistics={name: name for name in statistics},
    )
    outputs = flatten(TrainingStep(model, inputs, plan).forward())[1]
    given = {i: torch.ones_like(each) for i, each in enumerate(outputs) if each.requires_grad}
    if not given:
        raise ProblemError("No output of this problem has a gradient. Leave out --backward.")
    plan = plan.model_copy(update={"outputs": tuple(given)})
    step = TrainingStep(model, Inputs(inputs.structure, [*inputs.tensors, *given.values()]), plan)
    gradients = step.backward(step.forward())
    reached = {name.removeprefix(GRADIENT) for name, each in gradients.items() if each is not None}
    return plan.model_copy(
        update={
            "inputs": tuple(i for i in wanted if f"input {i}" in reached),
            "parameters": {name: name for name in trained if name in reached},
        }
    )


def output_gradients(specs: Sequence[Spec], seed: int, device: torch.device) -> list[torch.Tensor]:
    """Random, since under a plain sum a softmax's or a norm's gradient is zero."""
    # Offset, or they would equal an input that was drawn from the same seed.
    generator = torch.Generator(device).manual_seed(seed + (1 << 50))
    return [
        torch.randn(
            spec.shape, dtype=getattr(torch, spec.dtype), device=device, generator=generator
        )
        for spec in specs
    ]
