# %%
import numpy as np
import torch
from torch.utils.data import DataLoader
from transformers import BatchEncoding, BertConfig, BertForSequenceClassification

torch.manual_seed(42)
device = torch.device("cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu")

# %%
reviews = ["great film", "dull film", "really great cast", "really dull plot", "loved the plot", "hated the cast"] * 2
vocab = {word: i + 1 for i, word in enumerate(sorted({word for review in reviews for word in review.split()}))}


def tokenize(texts):
    ids = [[vocab[word] for word in text.split()] for text in texts]
    ids = torch.tensor([row + [0] * (4 - len(row)) for row in ids])
    return BatchEncoding({"input_ids": ids, "attention_mask": (ids > 0).long()})


encoded = tokenize(reviews)
dataset = [{**{k: v[i] for k, v in encoded.items()}, "labels": torch.tensor(i % 2)} for i in range(len(reviews))]
train_dataloader = DataLoader(dataset, batch_size=4, shuffle=True)
eval_dataloader = DataLoader(dataset[:6], batch_size=3)

# %%
config = BertConfig(vocab_size=16, hidden_size=16, num_hidden_layers=1, num_attention_heads=2, intermediate_size=16)
model = BertForSequenceClassification(config)
model.to(device)
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)

# %%
model.train()
train_losses = []
for batch in train_dataloader:
    batch = {k: v.to(device) for k, v in batch.items()}
    outputs = model(**batch)
    outputs.loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    train_losses.append(outputs.loss.item())

# %%
model.eval()
all_logits = []
for batch in eval_dataloader:
    input_ids = batch["input_ids"].to(device)
    attention_mask = batch["attention_mask"].to(device)
    with torch.no_grad():
        logits = model(input_ids, attention_mask=attention_mask).logits
    all_logits.append(logits.to("cpu").numpy())
all_logits = np.vstack(all_logits)


# %%
def predict_sentiment(text):
    inputs = tokenize([text]).to(model.device)
    with torch.no_grad():
        return model(**inputs).logits.softmax(-1)[0, 1].item()


result = {"losses": train_losses, "logits": all_logits.ravel().tolist(), "p": predict_sentiment("loved the film")}
