import torch
from datasets import Dataset
from sentence_transformers import (
    CrossEncoder,
    SentenceTransformer,
    SentenceTransformerTrainer,
    SentenceTransformerTrainingArguments,
    util,
)
from sentence_transformers.sentence_transformer.losses import MultipleNegativesRankingLoss
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import BertConfig, BertForSequenceClassification, PreTrainedTokenizerFast

backend = Tokenizer(models.WordLevel({"[PAD]": 0, "a": 1, "b": 2}, unk_token="[PAD]"))
backend.pre_tokenizer = pre_tokenizers.Whitespace()
PreTrainedTokenizerFast(tokenizer_object=backend, pad_token="[PAD]").save_pretrained("tiny")
sizes = {"hidden_size": 4, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 4}
BertForSequenceClassification(BertConfig(vocab_size=3, num_labels=1, **sizes)).save_pretrained("tiny")

model = SentenceTransformer("tiny")
arrays, tensors = model.encode(["a", "b"]), model.encode(["a", "b"], convert_to_tensor=True)
one_by_one = model.encode(["a"], convert_to_numpy=False)
on_cpu, on_device = model.similarity(arrays, arrays), util.cos_sim(tensors, tensors)
hits = util.semantic_search(torch.from_numpy(arrays), tensors)
features, where = model.preprocess(["a"]), model.device
stays = SentenceTransformer("tiny", device="cpu")
scores = CrossEncoder("tiny").predict([("a", "b")])

arguments = SentenceTransformerTrainingArguments("out", max_steps=1, report_to=[], save_strategy="no", optim="sgd")
pairs = Dataset.from_dict({"anchor": ["a", "b"], "positive": ["a a", "b b"]})
SentenceTransformerTrainer(stays, arguments, train_dataset=pairs, loss=MultipleNegativesRankingLoss(stays)).train()
where = stays.device
