import datasets
import evaluate
import torch


class Matches(evaluate.Metric):
    def _info(self):
        number = datasets.Value("int64")
        return evaluate.MetricInfo("", "", datasets.Features(predictions=number, references=number))

    def _compute(self, predictions, references):
        return {"matches": sum(map(int.__eq__, predictions, references))}


labels = torch.tensor([0, 1], device=torch.accelerator.current_accelerator())
metric = Matches(keep_in_memory=True)
metric.add_batch(predictions=labels, references=labels.cpu())
result = metric.compute(predictions=labels, references=labels)
