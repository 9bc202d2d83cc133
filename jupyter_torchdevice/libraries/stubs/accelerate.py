"""Hugging Face accelerate. Checked against 1.16."""

import torch
from tracing import PlacingLoader, best_device, facts, harmless, is_known, keep_in_place, sent_to, writes


@facts(on_the_cpu=("cpu", True), moves_models="accelerate moves a model to the accelerator when it is prepared.")
class Accelerator:
    def __init__(self, device_placement=True, *_, cpu=False, **__):
        self.device = torch.device("cpu") if cpu else best_device()
        self._places = device_placement

    def prepare_model(self, thing, *_, **__):
        if not self._places:
            return thing
        if not is_known(thing) or isinstance(thing, torch.nn.Module):
            return thing.to(self.device)
        return PlacingLoader(thing, self.device) if isinstance(thing, torch.utils.data.DataLoader) else thing

    prepare_data_loader = prepare_optimizer = prepare_scheduler = prepare_model

    def prepare(self, *things, **_):
        prepared = tuple([self.prepare_model(thing) for thing in things])
        return prepared[0] if len(things) == 1 else prepared

    def backward(self, loss, **_):
        loss.backward()

    def gather(self, tensors, *_, **__):
        return tensors

    gather_for_metrics = pad_across_processes = reduce = unwrap_model = gather
    accumulate = autocast = no_sync = main_process_first = wait_for_everyone = free_memory = print = harmless
    clip_grad_norm_ = clip_grad_value_ = save = save_state = save_model = load_state = writes
    init_trackers = log = end_training = writes


class PartialState:
    def __init__(self, cpu=False, **_):
        self.device = torch.device("cpu") if cpu else best_device()


def notebook_launcher(function, args=(), *_, **__):
    function(*args)


def send_to_device(tensor, device, *_, **__):
    return sent_to(device, tensor)


@facts(seeds=True)
def set_seed(*_, **__):
    pass


@facts(offloads=True)
def dispatch_model(model, *_, **__):
    return keep_in_place(model.to(best_device()))


@facts(offloads=True)
def load_checkpoint_and_dispatch(model, *_, **__):
    return keep_in_place(model.to(best_device()))


@facts(offloads=True)
def cpu_offload(model, execution_device=None, *_, **__):
    return keep_in_place(model if execution_device is None else model.to(execution_device))


@facts(offloads=True)
def disk_offload(model, offload_dir=None, execution_device=None, *_, **__):
    return cpu_offload(model, execution_device)
