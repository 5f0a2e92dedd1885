"""A captured module's real weights and inputs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import torch

from sandbox.check.draws import Inputs
from sandbox.errors import ProblemError
from sandbox.link.values import flatten
from sandbox.problem import Capture


@dataclass(frozen=True)
class CapturedData:
    weights: Mapping[str, torch.Tensor]
    _call: Inputs

    @classmethod
    def read(cls, capture: Capture, call: int) -> Self:
        try:
            data = torch.load(capture.path, "cpu", weights_only=True)
            return cls(dict(data["weights"]), Inputs(*flatten(list(data["inputs"][call]))))
        except Exception as error:
            raise ProblemError(
                f"{capture.path} does not hold the weights and call {call} of a captured module"
                f" ({type(error).__name__}). Capture the module again."
            ) from error

    def inputs(self, device: torch.device) -> Inputs:
        tensors = [tensor.detach().to(device, copy=True) for tensor in self._call.tensors]
        return Inputs(self._call.structure, tensors)
