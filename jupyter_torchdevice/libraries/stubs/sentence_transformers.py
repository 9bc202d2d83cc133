"""sentence-transformers. Checked against 6.3. A model goes to the best device when it is made."""

import torch
import transformers
from tracing import Model, any_keys, facts, harmless, meet, new_array, new_tensor, or_best, plain, writes


def _family(module, name):
    if name.endswith("TrainingArguments"):
        return transformers.TrainingArguments
    if name.endswith("Trainer"):
        return SentenceTransformerTrainer
    return _Loss if name.endswith("Loss") else None


@facts(has_device=True, moves_models="sentence-transformers puts a model on the best device when it is made.")
class SentenceTransformer(Model):
    def __init__(self, *_, device=None, **__):
        super().__init__()
        self.to(or_best(device))
        self.tokenizer = transformers.PreTrainedTokenizerBase()

    def encode(self, *_, convert_to_tensor=False, convert_to_numpy=True, device=None, **__):
        if device is not None:
            self.to(device)
        with torch.no_grad():
            hidden = self.forward()
        if convert_to_tensor:
            return hidden.float().flatten()
        return new_array(dtype="float32") if convert_to_numpy else [hidden.float().flatten() for _ in range(plain())]

    encode_query = encode_document = encode

    def tokenize(self, *_, **__):
        return transformers.BatchEncoding(any_keys(new_tensor()))

    preprocess = tokenize

    def similarity(self, first, second):
        return cos_sim(first, second)

    similarity_pairwise = similarity
    get_sentence_embedding_dimension = get_embedding_dimension = get_max_seq_length = harmless
    save = save_pretrained = push_to_hub = writes


class CrossEncoder(SentenceTransformer):
    def predict(self, *_, convert_to_tensor=False, **__):
        return self.encode(convert_to_tensor=convert_to_tensor)

    rank = harmless


class _Loss(torch.nn.Module):
    def __init__(self, model=None, *_, **__):
        self.model = model


class SentenceTransformerTrainer(transformers.Trainer):
    def compute_loss(self, model, inputs, *_, **__):
        return model.forward()


def cos_sim(first, second):
    """An array is made a tensor on the CPU."""
    return meet(torch.as_tensor(first), torch.as_tensor(second)).float().flatten()


dot_score = pytorch_cos_sim = euclidean_sim = manhattan_sim = pairwise_cos_sim = cos_sim
semantic_search = paraphrase_mining = community_detection = harmless
