import torch
from datasets import Dataset
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import AutoModelForCausalLM, GPT2Config, PreTrainedTokenizerFast
from trl import SFTConfig, SFTTrainer

backend = Tokenizer(models.WordLevel({"[PAD]": 0, "[END]": 1, "a": 2, "b": 3}, unk_token="[PAD]"))
backend.pre_tokenizer = pre_tokenizers.Whitespace()
tokenizer = PreTrainedTokenizerFast(tokenizer_object=backend, pad_token="[PAD]", eos_token="[END]")
model = AutoModelForCausalLM.from_config(GPT2Config(vocab_size=4, n_embd=4, n_layer=1, n_head=1))
arguments = SFTConfig("out", max_steps=1, report_to=[], bf16=False, save_strategy="no", optim="adamw_torch")
rows = Dataset.from_dict({"text": ["a b", "b a"]})
trainer = SFTTrainer(model, args=arguments, train_dataset=rows, processing_class=tokenizer)
trainer.train()
logits = trainer.model(torch.tensor([[2]], device=model.device)).logits
