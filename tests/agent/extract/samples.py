KERNEL = '''\
import torch
from torch import nn
from torch.utils.cpp_extension import load_inline

SOURCE = r"""
#include <torch/extension.h>
torch::Tensor twice(torch::Tensor x) { return x * 2; }
"""
ext = load_inline("twice", SOURCE, functions=["twice"])
'''

CLASS = """\
class ModelNew(nn.Module):
    def __init__(self):
        super().__init__()

    def forward(self, x):
        return ext.twice(x)
"""

CODE = f"{KERNEL}\n\n{CLASS}"
DRAFT = CODE.replace("x * 2", "x * 3")
USAGE = "import torch\n\nmodel = ModelNew()\nprint(model(torch.rand(3)))\n"


def fenced(code, label="python"):
    return f"```{label}\n{code}```\n"
