"""timm. Checked against 1.0."""

import copy

import torch
from tracing import Model, effect, facts, harmless, meet, new_tensor, plain, surely


def _family(module, name):
    if module.startswith("loss"):
        return torch.nn.CrossEntropyLoss
    if module.startswith("scheduler"):
        return create_scheduler_v2 if name.startswith("create_") else _Schedule
    if name.startswith("ModelEma"):
        return ModelEmaV3
    return _Model if module.startswith("models") and not name.startswith(("is_", "list_", "get_")) else None


@facts(takes_a_tensor=True, checkpointing_calls=("set_grad_checkpointing()", "set_grad_checkpointing(False)"))
class _Model(Model):
    def __init__(self, *_, **__):
        super().__init__()
        self.num_features = self.num_classes = self.pretrained_cfg = self.default_cfg = self.feature_info = plain()

    def forward_features(self, images, *_, **__):
        return self.forward(images)

    forward_head = forward_intermediates = forward_features
    set_grad_checkpointing = harmless


def create_model(*_, **__):
    return _Model()


def create_transform(*_, **__):
    return lambda image: meet(image).clone() if surely(torch.is_tensor(image)) else new_tensor(dtype="float32", rank=3)


resolve_data_config = resolve_model_data_config = list_models = harmless


def create_optimizer_v2(model_or_params, *_, **__):
    is_a_model = isinstance(model_or_params, torch.nn.Module)
    return torch.optim.AdamW(model_or_params.parameters() if is_a_model else model_or_params)


@facts(is_a_schedule=True)
def _Schedule(*_, **__):
    return torch.optim.lr_scheduler.LambdaLR()


@facts(is_a_schedule=True)
def create_scheduler_v2(*_, **__):
    return _Schedule(), plain()


class ModelEmaV3(torch.nn.Module):
    def __init__(self, model, *_, device=None, **__):
        self.module = copy.deepcopy(model) if device is None else copy.deepcopy(model).to(device)
        self._is_placed = device is not None

    def update(self, model, *_, **__):
        effect("change", self)
        if not self._is_placed:
            meet(self.module, model)

    def forward(self, *inputs, **named):
        return self.module(*inputs, **named)


class Mixup:
    def __init__(self, *_, **__):
        pass

    def __call__(self, images, targets):
        effect("random")
        return images, targets.float().unsqueeze(1)


class AverageMeter:
    def __init__(self):
        self.val = self.sum = self.avg = self.count = 0

    reset = __init__

    def update(self, val, n=1):
        effect("change", self)
        self.val = self.sum = self.avg = val * n


def accuracy(output, target, topk=(1,)):
    return [meet(output.flatten(), target.flatten()).float().sum() for _ in topk]
