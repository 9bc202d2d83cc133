import torch
from torch import nn
from torchinfo import summary

device = torch.accelerator.current_accelerator()
model = nn.Sequential(nn.Linear(3, 2)).to(device)
summary(model, verbose=0)
summary(model, input_data=torch.ones(1, 3, device=device), verbose=0)
summary(model, (1, 3), device=device, verbose=0)
kept = model[0].weight
summary(model, input_size=(1, 3), verbose=0)
moved = model[0].weight
