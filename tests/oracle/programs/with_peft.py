import torch
from peft import LoraConfig, PeftConfig, PeftModel, get_peft_model
from peft.utils import prepare_model_for_kbit_training
from transformers import AutoModelForCausalLM, GPT2Config

device = torch.accelerator.current_accelerator()
AutoModelForCausalLM.from_config(GPT2Config(vocab_size=4, n_embd=4, n_layer=1, n_head=1)).save_pretrained("base")
base = prepare_model_for_kbit_training(AutoModelForCausalLM.from_pretrained("base"))
model = get_peft_model(base, LoraConfig(r=1, task_type="CAUSAL_LM", fan_in_fan_out=True)).to(device)
model.print_trainable_parameters()
ids = torch.tensor([[1, 2]], device=model.device)
loss, made = model(input_ids=ids, labels=ids).loss, model.generate(ids, max_new_tokens=1)
inside = base.device, model.config.vocab_size
model.save_pretrained("adapter")
name = PeftConfig.from_pretrained("adapter").base_model_name_or_path
loaded = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained("base"), "adapter", torch_device="cpu")
merged = loaded.merge_and_unload()
logits = merged(ids.cpu()).logits
