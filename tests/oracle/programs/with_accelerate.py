import torch
from accelerate import Accelerator, PartialState, cpu_offload, dispatch_model, notebook_launcher
from accelerate.utils import send_to_device, set_seed
from torch.utils.data import DataLoader, TensorDataset

set_seed(0)


def train(rate):
    accelerator = Accelerator()
    model = torch.nn.Linear(2, 1)
    loader = DataLoader(TensorDataset(torch.ones(2, 2), torch.ones(2, 1)), batch_size=2)
    model, optimizer, loader = accelerator.prepare(model, torch.optim.SGD(model.parameters(), rate), loader)
    for x, y in loader:
        with accelerator.accumulate(model):
            accelerator.backward((model(x) - y).sum())
            optimizer.step()
        gathered = accelerator.gather_for_metrics(y), len(loader), loader.dataset
    return accelerator.unwrap_model(model), accelerator.prepare(torch.nn.Linear(1, 1)), gathered


notebook_launcher(train, (0.1,), num_processes=1)
device = PartialState().device
sent = send_to_device({"x": torch.ones(1)}, device)
dispatched = dispatch_model(torch.nn.Linear(1, 1), {"": device})
offloaded = cpu_offload(torch.nn.ReLU(), device)
