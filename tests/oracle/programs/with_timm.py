import timm
import torch
from PIL import Image
from timm.data import Mixup, create_transform, resolve_data_config
from timm.loss import SoftTargetCrossEntropy
from timm.optim import create_optimizer_v2
from timm.scheduler import CosineLRScheduler, create_scheduler_v2
from timm.utils import AverageMeter, ModelEmaV3, accuracy

device = torch.accelerator.current_accelerator()
model = timm.create_model("test_resnet", num_classes=2).to(device)
model.set_grad_checkpointing(False)
config = resolve_data_config({}, model=model)
image = create_transform(input_size=32)(Image.new("RGB", (40, 40)))
images, targets = torch.stack([image, image]).to(device), torch.tensor([0, 1], device=device)
mixed, soft = Mixup(num_classes=2)(images, targets)
ema, on_cpu = ModelEmaV3(model), ModelEmaV3(model, device="cpu")
optimizer = create_optimizer_v2(model, "sgd")
schedules = CosineLRScheduler(optimizer, 2), create_scheduler_v2(optimizer)
logits, features, width = model(mixed), model.forward_features(images), model.num_features
SoftTargetCrossEntropy()(logits, soft).backward()
optimizer.step()
ema.update(model)
on_cpu.update(model)
meter = AverageMeter()
meter.update(accuracy(ema(images), targets)[0])
average = meter.avg
