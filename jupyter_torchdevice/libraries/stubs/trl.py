"""Hugging Face trl. Checked against 1.21. Its trainers are a `Trainer` that tokenizes the data itself."""

import torch
import transformers
from tracing import any_keys, new_tensor, surely


def _family(module, name):
    if name.endswith("Trainer"):
        return SFTTrainer
    return transformers.TrainingArguments if name.endswith("Config") and name != "ModelConfig" else None


class SFTTrainer(transformers.Trainer):
    def __init__(self, model=None, *_, args=None, ref_model=None, data_collator=None, **options):
        model = model if surely(isinstance(model, torch.nn.Module)) else transformers.PreTrainedModel()
        collate = data_collator or (lambda rows: any_keys(new_tensor()))
        super().__init__(model, args, collate, **options)
        if ref_model is not None:
            ref_model.to(self.args.device)
