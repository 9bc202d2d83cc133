import torch
from datasets import Dataset, DatasetDict, concatenate_datasets, load_dataset
from torch.utils.data import DataLoader

device = torch.accelerator.current_accelerator()
table = Dataset.from_dict({"ids": [[1, 2], [3, 4]], "label": [0, 1]})
row, column, size, names = table[0], table["label"], len(table), table.column_names
frame = table.to_pandas()
table.to_json("rows.json")
loaded = load_dataset("json", data_files="rows.json", cache_dir="cache")
train = load_dataset("json", data_files="rows.json", cache_dir="cache", split="train")
both = concatenate_datasets([train, loaded["train"]])


def embed(batch, factor):
    return {"embedding": torch.tensor(batch["ids"], device=device) * factor}


embedded = table.map(embed, batched=True, fn_kwargs={"factor": 2}).shuffle()
as_tensors, as_arrays = embedded.with_format("torch")[0], embedded.with_format("numpy")[0]
embedded.set_format("torch", device=device)
placed = embedded[0]["embedding"]
embedded.reset_format()
plain = embedded[0]


def with_pixels(batch):
    return {"pixels": [torch.ones(2, 2) for _ in batch["label"]]}


pixels = table.with_transform(with_pixels)[0]["pixels"]
splits = table.train_test_split(1)
splits["all"] = table.select([0, 1])
splits = DatasetDict(train=splits["train"]).remove_columns("label")
splits.set_format("torch")
for batch in DataLoader(splits["train"]):
    ids = batch["ids"]
