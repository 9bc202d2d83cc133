"""Hugging Face transformers. Checked against 5.27."""

import accelerate
import torch
from tracing import (
    Model,
    Options,
    PlacingLoader,
    Record,
    any_keys,
    best_device,
    call_own,
    effect,
    facts,
    harmless,
    is_known,
    loaded_onto,
    many,
    meet,
    new_array,
    new_tensor,
    or_best,
    plain,
    sent_to,
    some_tensors,
    surely,
    unknown,
    writes,
)


def _family(module, name):
    if name.startswith(("TF", "Flax")) or name.endswith(("Output", "Kwargs")):
        return None
    if name.startswith("DataCollator"):
        return _Collator
    if name.startswith("get_") and "schedule" in name:
        return get_scheduler
    if name.endswith(("LogitsProcessor", "LogitsWarper", "Criteria")):
        return LogitsProcessor
    if name.endswith("Config"):
        return PreTrainedConfig
    if name.endswith(("Tokenizer", "TokenizerFast")):
        return PreTrainedTokenizerBase
    if name.endswith(("Processor", "ProcessorFast", "ProcessorPil", "FeatureExtractor")):
        return ProcessorMixin
    if name.endswith(("Model", "Backbone", "WithProjection")) or ("For" in name and "Pipeline" not in name):
        return PreTrainedModel
    return None


@facts(seeds=True)
def set_seed(*_, **__):
    pass


@facts(is_a_schedule=True)
def get_scheduler(*_, **__):
    return torch.optim.lr_scheduler.LambdaLR()


# ---- Models


class PreTrainedConfig(Options):
    @classmethod
    def from_pretrained(cls, *_, **__):
        return PreTrainedConfig()

    save_pretrained = writes


@facts(uses_cuda_only="bitsandbytes")
class BitsAndBytesConfig(PreTrainedConfig):
    pass


@facts(
    takes_a_tensor=True,
    has_device=True,
    dtype_keywords=("dtype", "torch_dtype"),
    checkpointing_calls=("gradient_checkpointing_enable()", "gradient_checkpointing_disable()"),
)
class PreTrainedModel(Model):
    def __init__(self, config=None, *_, **__):
        super().__init__()
        self.config = PreTrainedConfig() if config is None else config
        self.generation_config = PreTrainedConfig()

    @classmethod
    def from_config(cls, config, **_):
        return cls(config)

    @classmethod
    def from_pretrained(cls, *_, config=None, device_map=None, quantization_config=None, dtype=None, **options):
        model = cls(PreTrainedConfig() if config is None else config)
        dtype = options.get("torch_dtype", dtype)
        if dtype is not None:
            model.to(dtype=dtype)
        is_quantized = quantization_config is not None or options.get("load_in_8bit") or options.get("load_in_4bit")
        return loaded_onto(device_map, model, is_quantized=is_quantized)

    def generate(self, inputs=None, *, logits_processor=(), stopping_criteria=(), **options):
        effect("random")
        try:  # recent versions move inputs from the CPU at each step, and older ones fail
            with torch.no_grad():
                scores = self.forward(inputs, **options)
        except RuntimeError:
            pass
        ids = new_tensor(scores.device, dtype="int64", rank=2)
        for processor in [*(logits_processor or ()), *(stopping_criteria or ())]:
            processor(ids, new_tensor(scores.device, rank=2))
        return scores if options.get("return_dict_in_generate") else ids

    def resize_token_embeddings(self, *_, **__):
        effect("random")
        return self.get_input_embeddings()

    def get_input_embeddings(self):
        return self.embeddings

    num_parameters = get_memory_footprint = gradient_checkpointing_enable = gradient_checkpointing_disable = harmless
    enable_input_require_grads = init_weights = post_init = tie_weights = harmless
    save_pretrained = push_to_hub = writes


class LogitsProcessor:
    def __init__(self, *_, **__):
        pass

    def __call__(self, input_ids, scores, **_):
        return scores


def LogitsProcessorList(processors=()):
    return list(processors)


StoppingCriteriaList = LogitsProcessorList


# ---- Tokenizers, processors and collators


class BatchEncoding(Record):
    def __init__(self, data=None, *_, **__):
        self.update(data or {})

    def convert_to_tensors(self, tensor_type=None, *_, **__):
        return BatchEncoding(any_keys(_converted(tensor_type)))

    tokens = word_ids = sequence_ids = token_to_chars = token_to_word = char_to_token = word_to_tokens = harmless


@facts(casts_its_floats=True)
class BatchFeature(BatchEncoding):
    pass


def _converted(return_tensors, dtype=None, rank=1):
    if return_tensors == "pt":
        return new_tensor(dtype=dtype, rank=rank)
    return new_array(dtype=dtype, rank=rank) if return_tensors == "np" else plain()


class PreTrainedTokenizerBase:
    def __init__(self, *_, **__):
        pass

    @classmethod
    def from_pretrained(cls, *_, **__):
        return cls()

    def __call__(self, *_, return_tensors=None, **__):
        return BatchEncoding(any_keys(_converted(return_tensors, "int64", rank=2)))

    def encode(self, *_, return_tensors=None, **__):
        return _converted(return_tensors, "int64", rank=2)

    def apply_chat_template(self, *_, return_tensors=None, return_dict=None, tokenize=True, **__):
        if return_tensors != "pt" or not tokenize:
            return plain()
        if return_dict is None:  # the default is a tensor before version 5, and a BatchEncoding since
            return some_tensors(has_to=True)
        return self(return_tensors="pt") if return_dict else self.encode(return_tensors="pt")

    encode_plus = batch_encode_plus = pad = __call__
    decode = batch_decode = tokenize = convert_ids_to_tokens = convert_tokens_to_ids = harmless
    convert_tokens_to_string = add_tokens = add_special_tokens = get_vocab = harmless
    save_pretrained = push_to_hub = writes

    def __getattr__(self, name):
        return plain()


class ProcessorMixin(PreTrainedTokenizerBase):
    def __call__(self, *_, return_tensors=None, input_points=None, input_boxes=None, **__):
        features = BatchFeature(any_keys(_converted(return_tensors)))
        if input_points is not None:
            features["input_points"] = _converted(return_tensors, "float64")
        if input_boxes is not None:
            features["input_boxes"] = _converted(return_tensors, "float64")
        return features

    def apply_chat_template(self, *_, return_tensors=None, tokenize=False, **__):
        return some_tensors(has_to=True) if tokenize and return_tensors == "pt" else plain()

    preprocess = pad = __call__

    def __getattr__(self, name):
        if name.startswith("post_process"):
            return lambda outputs=None, *_, **__: many(_post_processed(name, meet(outputs)))
        if name == "tokenizer":
            return PreTrainedTokenizerBase()
        return ProcessorMixin() if name.endswith(("processor", "extractor")) else plain()


def _post_processed(method, outputs):
    """Return the result for one picture. It is where the model's outputs are, wherever the target sizes were."""
    if not is_known(outputs):
        return unknown()
    result = new_tensor(outputs.device)
    if method.endswith(("semantic_segmentation", "_masks")):
        return result
    if method.endswith(("instance_segmentation", "panoptic_segmentation")):
        return {"segmentation": result, "segments_info": plain()}
    if method == "post_process_object_detection":
        return {"scores": result, "labels": result, "boxes": result}
    return unknown()(outputs)


class _Collator:
    def __init__(self, *_, **__):
        pass

    def __call__(self, features, *_, **__):
        return any_keys(new_tensor())


class DataCollatorWithPadding(_Collator):
    def __call__(self, features):
        return BatchEncoding(any_keys(new_tensor()))


DataCollatorForSeq2Seq = DataCollatorWithPadding
DefaultDataCollator = _Collator


def default_data_collator(features, *_, **__):
    row = features[0]
    if not surely(isinstance(row, dict)):
        return any_keys(new_tensor())
    return {"labels" if surely(key in ("label", "label_ids")) else key: _stacked(cell) for key, cell in row.items()}


def _stacked(cell):
    return torch.stack([cell]) if surely(torch.is_tensor(cell)) else torch.tensor([cell])


# ---- Pipelines


@facts(moves_models="transformers moves the model to the accelerator when a pipeline is made.")
class Pipeline:
    def __init__(self, model=None, *_, device=None, **__):
        if surely(isinstance(device, int)):
            device = "cpu" if device < 0 else best_device()
        self.model = (model if surely(isinstance(model, torch.nn.Module)) else PreTrainedModel()).to(or_best(device))
        self.tokenizer = PreTrainedTokenizerBase()

    @property
    def device(self):
        return self.model.device

    def __call__(self, *_, **__):
        effect("random")
        return unknown()


@facts(on_the_cpu=("device", "cpu"))
def pipeline(task=None, model=None, *_, device=None, **__):
    return Pipeline(model, device=device)


# ---- Training


@facts(
    batch_size=("per_device_train_batch_size", 8),
    evaluation_batch_size=("per_device_eval_batch_size", 8),
    on_the_cpu=("use_cpu", True),
    offloads_predictions="eval_accumulation_steps",
    accumulates="gradient_accumulation_steps",
    checkpointing_keyword="gradient_checkpointing",
    default_optimizer=("optim", "AdamW"),
    cuda_switches=("tf32",),
    precision_switches=("fp16", "bf16"),
)
class TrainingArguments(Options):
    def __init__(self, *_, use_cpu=False, no_cuda=False, **options):
        super().__init__(**options)
        self._is_on_cpu = use_cpu or no_cuda

    @property
    def device(self):
        return torch.device("cpu") if self._is_on_cpu else best_device()


Seq2SeqTrainingArguments = TrainingArguments


class TrainerCallback:
    pass


class EvalPrediction:
    def __init__(self):
        self.predictions, self.label_ids, self.metrics = new_array(), new_array(), plain()

    def __iter__(self):
        yield new_array()


@facts(
    keeps_its_device=True,
    steps_taken=("state", "global_step"),
    moves_models="transformers moves the model to the accelerator when a Trainer is made.",
)
class Trainer:
    def __init__(
        self,
        model=None,
        args=None,
        data_collator=None,
        train_dataset=None,
        eval_dataset=None,
        *_,
        model_init=None,
        compute_loss_func=None,
        compute_metrics=None,
        callbacks=None,
        preprocess_logits_for_metrics=None,
        **__,
    ):
        self.args = args if surely(isinstance(args, TrainingArguments)) else TrainingArguments()
        self.model = (model_init() if model is None else model).to(self.args.device)
        self.accelerator = accelerate.Accelerator()
        self.accelerator.device = self.args.device
        self.data_collator, self.train_dataset, self.eval_dataset = data_collator, train_dataset, eval_dataset
        self.compute_loss_func, self.compute_metrics = compute_loss_func, compute_metrics
        self.preprocess_logits_for_metrics = preprocess_logits_for_metrics
        self._callbacks = list(callbacks or ())

    def add_callback(self, callback):
        self._callbacks.append(callback)

    def _tell(self, event):
        for callback in self._callbacks:
            call_own(callback, event, self.args, plain(), plain(), model=self.model)

    def _loader(self, dataset):
        loader = torch.utils.data.DataLoader(dataset, collate_fn=self.data_collator or default_data_collator)
        return PlacingLoader(loader, self.args.device)

    def get_train_dataloader(self):
        return self._loader(self.train_dataset)

    def get_eval_dataloader(self, eval_dataset=None):
        return self._loader(self.eval_dataset if eval_dataset is None else eval_dataset)

    def compute_loss(self, model, inputs, return_outputs=False, **_):
        outputs = model(**inputs)
        if self.compute_loss_func is not None:
            self.compute_loss_func(outputs, new_tensor(self.args.device), num_items_in_batch=unknown())
        loss = meet(outputs)
        return (loss, outputs) if return_outputs else loss

    def training_step(self, model, inputs, *_, **__):
        return self.compute_loss(model, inputs)

    def train(self, *_, **__):
        effect("step", self)
        self._tell("on_train_begin")
        for batch in self.get_train_dataloader():
            self.training_step(self.model, sent_to(self.args.device, batch))
            self._tell("on_step_end")
        self._tell("on_epoch_end")
        self._tell("on_train_end")
        return plain()

    def predict(self, test_dataset=None, *_, **__):
        effect("unknown")
        for batch in self.get_eval_dataloader(test_dataset):
            with torch.no_grad():
                self.compute_loss(self.model, sent_to(self.args.device, batch), return_outputs=True)
            if self.preprocess_logits_for_metrics is not None:
                self.preprocess_logits_for_metrics(some_tensors(self.args.device), new_tensor(self.args.device))
        if self.compute_metrics is not None:
            self.compute_metrics(EvalPrediction())
        return EvalPrediction()

    def evaluate(self, eval_dataset=None, *_, **__):
        self.predict(eval_dataset)
        self._tell("on_evaluate")
        return any_keys(plain())

    save_model = save_state = save_metrics = log_metrics = log = push_to_hub = create_model_card = writes


Seq2SeqTrainer = Trainer
