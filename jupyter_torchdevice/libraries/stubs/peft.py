"""Hugging Face peft. Checked against 0.22. An adapter is made where the layer that it wraps is."""

import torch
import transformers
from tracing import Options, effect, facts, harmless, writes


def _family(module, name):
    if name.endswith("Config"):
        return PeftConfig
    if name.startswith("AutoPeftModel"):
        return transformers.PreTrainedModel
    return PeftModel if name.startswith("PeftModel") else None


class PeftConfig(Options):
    @classmethod
    def from_pretrained(cls, *_, **__):
        return PeftConfig()


class _Tuner(torch.nn.Module):
    def __init__(self, model):
        self.model = model


@facts(has_device=True)
class PeftModel(torch.nn.Module):
    def __init__(self, model, *_, **__):
        effect("change", model)
        self.base_model = _Tuner(model)

    @classmethod
    def from_pretrained(cls, model, *_, **__):
        return cls(model)

    def get_base_model(self, *_, **__):
        return self.base_model.model

    merge_and_unload = unload = get_base_model

    def forward(self, *inputs, **named):
        return self.base_model.model(*inputs, **named)

    print_trainable_parameters = get_nb_trainable_parameters = disable_adapter = set_adapter = harmless
    save_pretrained = push_to_hub = load_adapter = add_adapter = writes

    def __getattr__(self, name):
        return getattr(self.base_model.model, name)


def get_peft_model(model, *_, **__):
    return PeftModel(model)


def prepare_model_for_kbit_training(model, *_, **__):
    return model
