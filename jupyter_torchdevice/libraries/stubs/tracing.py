"""What stubs are made of.

A stub is traced and never imported. It says where a library's calls send tensors, and which of the user's functions
they call; nothing else about the library matters. An attribute whose name is public has to exist on the real object,
since an edit may spell it. The definitions here that have only a docstring are built into the tracer.

In a stub, `a or b` is `a` unless that is surely false, and a loop over a short list is always unrolled.
"""

import torch


def facts(**_):
    """Declare what the rules have to know of a class or a function. libraries/facts.py lists the keywords."""
    return lambda definition: definition


# ---- Base classes


class Model:
    """A module whose layers are not traced. It takes `device=` and `dtype=`, and holds the modules that it is given."""


class Record:
    """A dict of tensors that has a `.to()`, and whose items are attributes too."""


# ---- Values


def best_device():
    """Return the machine's accelerator, or else the CPU."""


def plain():
    """Return something that surely is no tensor and holds none. As a condition, it may go either way."""


def unknown():
    """Return something that may be anything."""


def is_known(value):
    """Return whether the trace can tell what a value is."""


def surely(condition):
    """Return whether a condition is known to hold. A test that may go either way has both ways traced."""


def new_array(*, dtype=None, rank=1):
    """Return a NumPy array with at least `rank` dimensions."""


def new_tensor(device="cpu", *, dtype=None, rank=1, is_vector=False, is_huge=False):
    """Return a tensor with at least `rank` dimensions, or with exactly one. A huge one is never moved whole."""


def tensor_of_singles(data, *, device=None, dtype=None):
    """Do what `torch.tensor` does, but make float32 of float64."""


def some_tensors(device="cpu", *, has_to=False):
    """Return a tensor, or a tuple, a dict or a record of them."""


def many(item):
    """Return a list of any number of things like `item`."""
    return [item for _ in range(plain())]


def any_keys(item):
    """Return a dict whose keys are not known, and whose values are like `item`."""
    return {plain(): item}


# ---- What a call does


def sent_to(device, value):
    """Return a tensor, or a container of them, on a device."""


def meet(*values, **named):
    """Require the tensors among the arguments to be on one device, and return `some_tensors` there."""


def effect(kind, changed=None):
    """Note what a second run would repeat: an optimizer `step`, a `random` draw, a `change`, or something `outside`."""


def call_own(owner, method, *arguments, **named):
    """Call a method if the user's own class defines it, and else return None."""


def store_arguments():
    """Make the parameters of the user's current method attributes of its object."""


def add_method(function):
    """Add a function to the class that its first parameter is annotated with."""


def harmless(*_, **__):
    """Take tensors on any device, and change nothing."""
    return plain()


def writes(*_, **__):
    """Take tensors on any device, and write to a file or a log."""
    effect("outside")
    return plain()


def returns_self(self, *_, **__):
    """Stand for a method that changes a setting, and gives its object back."""
    return self


def only_holds(model, parts):
    """Say that a `Model` has no weights but those of its parts, if any part is a module."""
    for part in parts:
        if surely(isinstance(part, torch.nn.Module)):
            model.weight = next(part.parameters())


def is_given(option):
    """Return whether an option is other than None, as far as can be seen."""
    return is_known(option) and not surely(option is None)


def or_best(device):
    """Return the device that the user has named, or else the best one."""
    return best_device() if device is None or surely(device == "auto") else device


def mapped_device(device_map):
    """Return the device that a Hugging Face `device_map` puts a model's first layer on."""
    is_one_device = surely(isinstance(device_map, torch.device)) or surely(device_map in ("cpu", "cuda", "mps"))
    return device_map if is_one_device else best_device()


def keep_in_place(model, *, is_quantized=False):
    """Say that a model is dispatched, or else quantized, so that no edit calls `.to()` on it or on what holds it."""
    for part in [model, *model.modules()] if surely(isinstance(model, torch.nn.Module)) else []:
        if is_quantized:
            part._is_quantized = True
        else:
            part._is_dispatched = True
    return model


def loaded_onto(device_map, model, *, is_quantized=False):
    """Put a Hugging Face model where its `device_map` or its quantizer does, for good."""
    if is_quantized or is_given(device_map):
        keep_in_place(model.to(mapped_device(device_map)), is_quantized=is_quantized)
    return model


class Options:
    """An object that keeps its keywords as attributes."""

    def __init__(self, *_, **options):
        for name, value in options.items():
            setattr(self, name, value)

    def __getattr__(self, name):
        return plain()


class PlacingLoader:
    """A loader that sends each batch of another to a device."""

    def __init__(self, loader, device):
        self._loader, self._device = loader, device

    def __iter__(self):
        for batch in self._loader:
            yield sent_to(self._device, batch)

    def __len__(self):
        return plain()

    def __getattr__(self, name):
        return getattr(self._loader, name)
