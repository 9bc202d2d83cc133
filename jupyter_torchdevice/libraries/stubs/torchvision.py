"""torchvision. Checked against 0.29."""

import torch
from tracing import Model, facts, harmless, is_known, meet, new_tensor, plain, returns_self, surely, unknown, writes


def _family(module, name):
    if name.endswith("_Weights"):
        return _Weights()
    if module.startswith("datasets"):
        return _Digits if "MNIST" in name else VisionDataset if name in _CLASSIFIED else _Annotated
    if module.startswith("transforms"):
        return _transformed if module.endswith("functional") else _Transform
    if module.startswith("models.detection"):
        return _Detector
    if module.startswith("models") and not name.startswith("list_"):
        return _Classifier
    if module.startswith("ops"):
        return meet if name.startswith(_OPERATORS) else Model
    return _wrapped if module == "tv_tensors" else None


_CLASSIFIED = ("CIFAR10", "CIFAR100", "SVHN", "STL10", "Food101", "Flowers102", "EuroSAT", "FakeData", "USPS")
_OPERATORS = ("box_", "nms", "batched_nms", "roi_", "ps_roi_", "clip_", "remove_", "masks_", "sigmoid_", "deform_")


# ---- Models


@facts(takes_a_tensor=True)
class _Classifier(Model):
    pass


class _Detector(Model):
    """It takes a list of images, and a list of dicts of targets."""


class _Weights:
    meta = plain()

    def transforms(self, *_, **__):
        return ToTensor()

    def __getattr__(self, name):
        return self


# ---- Transforms


def _transformed(image, *_, **__):
    """A tensor keeps its device, and a picture stays one."""
    return image.clone() if surely(torch.is_tensor(image)) else unknown()


def to_tensor(image, *_, **__):
    return image.clone() if surely(torch.is_tensor(image)) else new_tensor(rank=3)


pil_to_tensor = to_image = normalize = to_dtype = convert_image_dtype = to_tensor
to_pil_image = harmless


class _Transform:
    def __init__(self, *_, **__):
        pass

    def _each(self, image):
        return _transformed(image)

    def __call__(self, *inputs):
        return self._each(inputs[0]) if len(inputs) == 1 else tuple([self._each(image) for image in inputs])

    to = returns_self


class ToTensor(_Transform):
    def _each(self, image):
        return to_tensor(image)


PILToTensor = ToImage = Normalize = ToDtype = ConvertImageDtype = ToTensor


class ToPILImage(_Transform):
    def _each(self, image):
        return plain()


class Compose:
    def __init__(self, transforms):
        self.transforms = transforms

    def __call__(self, image, *others):
        for transform in self.transforms:
            image = transform(image)
        return image if len(others) == 0 else (image, *others)


def Lambda(lambd, *_):
    return lambd


def _wrapped(data, *_, **__):
    return torch.as_tensor(data)


# ---- Data sets


class VisionDataset:
    """Pictures, each with the number of its class."""

    def __init__(self, *_, transform=None, target_transform=None, **__):
        self.transform, self.target_transform = transform, target_transform
        self.classes = self.class_to_idx = plain()

    def _target(self):
        return int(plain())

    def __getitem__(self, index):
        image = unknown() if self.transform is None else self.transform(unknown())
        if self.transform is not None and not is_known(image):
            image = new_tensor(rank=3)
        return image, self._target() if self.target_transform is None else self.target_transform(self._target())

    def __len__(self):
        return plain()


class ImageFolder(VisionDataset):
    def __init__(self, root=None, transform=None, target_transform=None, *_, **__):
        super().__init__(transform=transform, target_transform=target_transform)


class _Digits(VisionDataset):
    def __init__(self, root=None, train=True, transform=None, target_transform=None, *_, **__):
        super().__init__(transform=transform, target_transform=target_transform)
        self.data = self.train_data = self.test_data = new_tensor(dtype="uint8", rank=3, is_huge=True)
        self.targets = self.train_labels = self.test_labels = new_tensor(dtype="int64")


class _Annotated(VisionDataset):
    def _target(self):
        return unknown()


# ---- Pictures


def make_grid(tensor, *_, **__):
    return meet(tensor).detach().view(1, 1, 1)


def read_image(*_, **__):
    """A picture is prepared on the CPU, and only what has been made of it moves."""
    return new_tensor(dtype="uint8", rank=3, is_huge=True)


decode_image = read_image


def draw_bounding_boxes(image, *_, **__):
    return new_tensor(rank=3)


save_image = writes
