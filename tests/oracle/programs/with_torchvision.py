import struct
from pathlib import Path

import torch
import torchvision
from PIL import Image
from torch.utils.data import DataLoader
from torchvision import datasets, transforms, tv_tensors
from torchvision.models import ResNet18_Weights, squeezenet1_1
from torchvision.models.detection import ssdlite320_mobilenet_v3_large
from torchvision.ops import MLP, box_iou
from torchvision.transforms import functional, v2
from torchvision.utils import draw_bounding_boxes, make_grid, save_image

device = torch.accelerator.current_accelerator()
picture = Image.new("RGB", (32, 32))
preset = ResNet18_Weights.DEFAULT.transforms()
prepared, categories = preset(picture), ResNet18_Weights.DEFAULT.meta["categories"]
steps = [transforms.Resize(32), transforms.ToTensor(), transforms.Lambda(lambda x: x * 2), transforms.Normalize(0, 1)]
image = transforms.Compose(steps)(picture)
on_device = v2.Resize(32).to(device)(image.to(device))
flipped, still_a_picture = functional.hflip(on_device), functional.hflip(picture)
pair = v2.Compose([v2.RandomHorizontalFlip()])(tv_tensors.Image(image), tv_tensors.Mask(image))
back = transforms.ToPILImage()(on_device), functional.to_pil_image(on_device), functional.pil_to_tensor(picture)

Path("photos/cat").mkdir(parents=True)
save_image(on_device, "photos/cat/1.png")
read = torchvision.io.decode_image("photos/cat/1.png")
for images, labels in DataLoader(datasets.ImageFolder("photos", transforms.ToTensor())):
    grid = make_grid(images.to(device)), labels
Path("MNIST/raw").mkdir(parents=True)
for part in ("train", "t10k"):
    Path(f"MNIST/raw/{part}-images-idx3-ubyte").write_bytes(struct.pack(">4i", 2051, 1, 2, 2) + bytes(4))
    Path(f"MNIST/raw/{part}-labels-idx1-ubyte").write_bytes(struct.pack(">2i", 2049, 1) + bytes(1))
digits = datasets.MNIST(".", transform=transforms.ToTensor(), target_transform=torch.tensor)
pixels, targets, first, size = digits.data, digits.targets, digits[0], len(digits)

logits = squeezenet1_1().to(device)(on_device[None])
hidden = MLP(1000, [2]).to(device)(logits)
detector = ssdlite320_mobilenet_v3_large(num_classes=2, weights_backbone=None)
boxes = torch.tensor([[0.0, 0.0, 4.0, 4.0]], device=device)
overlap, drawn = box_iou(boxes, boxes), draw_bounding_boxes(read, boxes)
