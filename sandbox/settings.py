"""What a run asks of the judge."""

from typing import Literal

from pydantic import Field

from sandbox.record import Record

Backend = Literal["cuda", "triton", "cpp"]
Precision = Literal["fp32", "tf32", "fp16", "bf16"]
Mode = Literal["train", "eval"]
Protocol = Literal["fuseloop", "kernelbench"]
Baseline = Literal["eager", "compile", "max-autotune"]
COMPILED_BASELINES = ("compile", "max-autotune")


class Settings(Record):
    """Everything that can change a verdict. It is stored with the run."""

    device: str = Field("cpu", pattern=r"^(cpu|cuda(:[0-9]+(,[0-9]+)*)?)$")
    """`cuda` is any GPU, and `cuda:0,2` either of two. A `Pool` chooses."""
    backend: Backend = "cpp"
    precision: Precision = "tf32"
    """The arithmetic allowed inside. Inputs, weights and outputs keep the problem's types."""
    mode: Mode = "train"
    protocol: Protocol = "fuseloop"
    baseline: Baseline = "compile"
    """The costliest baseline to measure. Those before it are measured too."""
    timeout_s: float = Field(120, gt=0)
    """For all of a candidate's running; building and waiting for the device are not counted."""
    backward: bool = False
    """A call is a forward and a backward pass, and gradients and running statistics count."""
    any_shape: bool = False
    """The candidate must also be right at other sizes."""
    max_kernels: int | None = Field(None, gt=0)
    """The most launches that one forward pass may make."""
    seed: int = 0

    @property
    def on_gpu(self) -> bool:
        return self.device != "cpu"
