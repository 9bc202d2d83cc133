import numpy as np
import torch
from einops import einsum, rearrange, reduce, repeat
from einops.layers.torch import Rearrange

images = torch.ones(2, 3, 4, device=torch.accelerator.current_accelerator())
rows = rearrange(images, "b h w -> b (h w)")
stacked = rearrange([rows, rows], "n b d -> (n b) d")
total, copies = reduce(images, "b h w ->", "sum"), repeat(rows, "b d -> b d n", n=2)
scores = einsum(rows, rows, "a d, b d -> a b")
picture = rearrange(np.ones((2, 3)), "h w -> w h")
flat = Rearrange("b h w -> b (h w)")(images)
