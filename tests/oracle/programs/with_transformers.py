import numpy as np
import torch
from PIL import Image
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoTokenizer,
    BatchEncoding,
    BertConfig,
    BertForSequenceClassification,
    DataCollatorForLanguageModeling,
    DataCollatorWithPadding,
    DetrImageProcessor,
    GPT2Config,
    LogitsProcessor,
    LogitsProcessorList,
    PreTrainedTokenizerFast,
    SamImageProcessor,
    SamProcessor,
    SegformerImageProcessor,
    TopKLogitsWarper,
    Trainer,
    TrainerCallback,
    TrainingArguments,
    ViTImageProcessor,
    default_data_collator,
    get_linear_schedule_with_warmup,
    pipeline,
    set_seed,
)

set_seed(0)
device = torch.accelerator.current_accelerator()
backend = Tokenizer(models.WordLevel({"[PAD]": 0, "[UNK]": 1, "a": 2, "b": 3}, unk_token="[UNK]"))
backend.pre_tokenizer = pre_tokenizers.Whitespace()
PreTrainedTokenizerFast(tokenizer_object=backend, pad_token="[PAD]", unk_token="[UNK]").save_pretrained("tiny")
tokenizer = AutoTokenizer.from_pretrained("tiny")
tokenizer.chat_template = "{% for message in messages %}{{ message.content }} {% endfor %}"

# Tokenizers, processors and collators
lists, arrays = tokenizer(["a b"]), tokenizer(["a b"], return_tensors="np")
converted = tokenizer(["a b"]).convert_to_tensors("pt")
encoded = tokenizer(["a b", "b"], padding=True, return_tensors="pt")
words, padding = encoded.word_ids(0), tokenizer.pad_token_id
ids = tokenizer.encode("a b", return_tensors="pt")
chat = [{"role": "user", "content": "a"}]
text = tokenizer.apply_chat_template(chat, tokenize=False)
by_default = tokenizer.apply_chat_template(chat, return_tensors="pt")
as_ids = tokenizer.apply_chat_template(chat, return_tensors="pt", return_dict=False)
moved = BatchEncoding({"ids": ids}).to(device)
rows = [{"input_ids": [2, 3], "label": 1}, {"input_ids": [3, 2], "label": 0}]
padded, stacked = DataCollatorWithPadding(tokenizer)(rows), default_data_collator(rows)
masked = DataCollatorForLanguageModeling(tokenizer, mlm=False)([{"input_ids": [2, 3]}])
picture = Image.new("RGB", (16, 16))
pixels = ViTImageProcessor(size={"height": 8, "width": 8})(picture, return_tensors="pt").pixel_values
sam = SamProcessor(SamImageProcessor(size={"longest_edge": 8}, pad_size={"height": 8, "width": 8}))
prompt = sam(picture, input_points=[[[1, 2]]], return_tensors="pt")
inner = sam.image_processor(picture, return_tensors="pt")
found = BatchEncoding({"logits": torch.ones(1, 2, 2), "pred_boxes": torch.ones(1, 2, 4)}).to(device)
boxes = DetrImageProcessor().post_process_object_detection(found, 0.1, torch.tensor([[4, 4]]))[0]["boxes"]
maps = SegformerImageProcessor().post_process_semantic_segmentation(BatchEncoding({"logits": pixels.to(device)}))

# Models
GPT2Config(vocab_size=4, n_embd=4, n_layer=1, n_head=1, bos_token_id=1, eos_token_id=1).save_pretrained("tiny")
AutoModelForCausalLM.from_config(AutoConfig.from_pretrained("tiny")).save_pretrained("tiny")
on_cpu = AutoModelForCausalLM.from_pretrained("tiny", dtype=torch.float32)
mapped = AutoModelForCausalLM.from_pretrained("tiny", device_map=device)
table = on_cpu.resize_token_embeddings(5).weight
logits = on_cpu(**encoded).logits


class NoPadding(LogitsProcessor):
    def __call__(self, input_ids, scores):
        return scores - input_ids[:, -1:]


processors = LogitsProcessorList([NoPadding(), TopKLogitsWarper(2)])
made = mapped.generate(**encoded.to(mapped.device), max_new_tokens=1, logits_processor=processors)
whole = mapped.generate(ids.to(device), max_new_tokens=1, return_dict_in_generate=True).sequences
said = tokenizer.batch_decode(made)
generator = pipeline("text-generation", model=on_cpu, tokenizer=tokenizer)
answer = generator("a", max_new_tokens=1), generator.device, on_cpu.device
stays = pipeline("text-generation", model="tiny", device=-1).model


# Training
class Weighted(Trainer):
    def compute_loss(self, model, inputs, return_outputs=False, **_):
        outputs = model(**inputs)
        loss = torch.nn.functional.cross_entropy(outputs.logits, inputs["labels"])
        return (loss, outputs) if return_outputs else loss


class Watcher(TrainerCallback):
    def on_step_end(self, args, state, control, model=None, **_):
        self.weight = next(model.parameters())


def score(prediction):
    predictions, labels = prediction
    return {"right": float(np.mean(predictions == labels))}


def shrink(logits, labels):
    return logits.argmax(-1)


config = BertConfig(vocab_size=4, hidden_size=4, num_hidden_layers=1, num_attention_heads=1, intermediate_size=4)
model = BertForSequenceClassification(config)
schedule = get_linear_schedule_with_warmup(torch.optim.SGD(model.parameters()), 0, 2)
arguments = TrainingArguments("out", max_steps=1, report_to=[], save_strategy="no", disable_tqdm=True)
trainer = Weighted(model, arguments, None, rows, rows, compute_metrics=score, preprocess_logits_for_metrics=shrink)
trainer.add_callback(Watcher())
trainer.train()
metrics, predicted = trainer.evaluate(), trainer.predict(rows).predictions
where = model.device, trainer.accelerator.device
kept = BertForSequenceClassification(config)
Trainer(kept, TrainingArguments("out", use_cpu=True, max_steps=1, report_to=[]), train_dataset=rows).train()
where = kept.device
