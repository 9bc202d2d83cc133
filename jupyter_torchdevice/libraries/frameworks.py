"""What fastai, Lightning and Hugging Face's libraries do with devices."""

from .library import Library

_FASTAI_NAMES = {
    "torch": "torch",
    "nn": "torch.nn",
    "F": "torch.nn.functional",
    "np": "numpy",
    "pd": "pandas",
    "plt": "matplotlib.pyplot",
    "Image": "PIL.Image",
    "Tensor": "torch.Tensor",
    "partial": "functools.partial",
    "math": "math",
    "random": "random",
    "os": "os",
    "Path": "pathlib.Path",
    "deepcopy": "copy.deepcopy",
    "array": "numpy.array",
    "resnet18": "torchvision.models.resnet18",
    "resnet34": "torchvision.models.resnet34",
    **{
        name: f"fastai.{name}"
        for name in """tensor Module Embedding Learner vision_learner cnn_learner unet_learner tabular_learner
            collab_learner text_classifier_learner language_model_learner load_learner default_device to_np to_cpu
            to_device sigmoid_range show_image show_images DataLoader DataLoaders ImageDataLoaders
            TabularDataLoaders CollabDataLoaders TextDataLoaders SegmentationDataLoaders DataBlock TabularPandas
            CrossEntropyLossFlat MSELossFlat BCEWithLogitsLossFlat L1LossFlat patch first AccumMetric""".split()
    },
}

FASTAI = Library(
    behaviours={
        "copying-factory": "fastai*.tensor",
        "bare-layer": "fastai*.Module",
        "layer": "fastai*.Embedding",
        "loss-layer": "fastai*.*LossFlat",
        "compute": "fastai*.sigmoid_range",
        "harmless": "fastai*.{show_image,show_images}",
        "any-to-array": "fastai*.to_np",
        "any-to-cpu": "fastai*.to_cpu",
        "learner": "fastai*.{Learner,*_learner}",
        "unknown": "fastai*.load_learner",
        "learner-run": "<learner>.{fit*,fine_tune,lr_find,get_preds,predict,validate,show_results,tta,summary}",
        "device-loaders": "fastai*.*DataLoaders*",
        "one-batch": "<device-loaders>.one_batch",
        "redirect-loaders": "<device-loaders>.{to,cpu,cuda}",
        "framework-device": "fastai*.default_device",
        "loader": "fastai*.DataLoader",
        "next": "fast*.first",
        "patch": "fast*.patch",
    },
    exports={"fastai": _FASTAI_NAMES, "fastbook": _FASTAI_NAMES},
)

LIGHTNING = Library(
    behaviours={
        "bare-layer": "lightning.LightningModule",
        "trainer": "lightning.Trainer",
        "trainer-run": "<trainer>.{fit,validate,test,predict}",
        "harmless": "<module>.{log,log_dict,save_hyperparameters}",
    },
    aliases={"pytorch_lightning": "lightning", "lightning.pytorch": "lightning"},
)
# The methods that a Trainer calls with a batch that it has moved, and the one that gives each its loader.
LIGHTNING_STEPS = {
    "training_step": "train_dataloader",
    "validation_step": "val_dataloader",
    "test_step": "test_dataloader",
    "predict_step": "predict_dataloader",
}
# Those that it calls after the steps, while the model is still on the accelerator.
LIGHTNING_ENDINGS = ("on_train_epoch_end", "on_validation_epoch_end", "on_test_epoch_end", "on_predict_epoch_end")

_MODELS = "{*Model,*Model.from_*,*For*,*ModelFor*.from_*}"
TRANSFORMERS = Library(
    behaviours={
        "model": f"transformers.{_MODELS}",
        "unknown": f"transformers.{{TF,Flax}}{_MODELS}",
        "tokenizer": "transformers.{*Tokenizer*,*Processor*,*FeatureExtractor*}",
        "encode": "<tokenizer>.{__call__,encode,encode_plus,batch_encode_plus,pad,apply_chat_template}",
        "encoding": "transformers.{BatchEncoding,BatchFeature}",
        "harmless": """<tokenizer>.* transformers.{*Config*,DataCollatorFor*,set_seed}
            <module>.{num_parameters,get_memory_footprint,save_pretrained,
            resize_token_embeddings,gradient_checkpointing_enable}""",
        "options": "transformers.*TrainingArguments",
        "wrapper-run": "<placing-wrapper>.{train,evaluate,predict}",
        "placing-wrapper": "transformers.{Trainer,Seq2SeqTrainer,pipeline}",
    }
)

# The packages whose `tensor()` makes float32 of float64, and those whose loader sends each batch to its `device`.
NARROW_DOUBLES, PLACE_BATCHES = ("fastai",), ("fastai",)
# What a framework's users call to name the accelerator.
DEVICE_GETTER = "fastai.default_device"

# Who moves a model, for a card to say so.
MOVERS = {
    "learner": "fastai moves a Learner's model to the device only when a fit or a prediction starts.",
    "trainer": "Lightning's Trainer moves the model to the accelerator for a run, and back to the CPU after it.",
    "placing-wrapper": "transformers moves the model to the accelerator when a Trainer or a pipeline is made.",
}

# The calls after which accelerate may keep a model's weights on the meta device, as does any with a `device_map`.
OFFLOADERS = ("dispatch_model", "load_checkpoint_and_dispatch", "cpu_offload", "disk_offload")
# The calls that fill a model from a checkpoint, and refuse one that lacks some of its keys.
LOAD_WEIGHTS = ("load_state_dict", "load_from_checkpoint", "load_model", "load_state", "load_checkpoint")
# What a Learner wraps a plain function in, and the wrapper that gives the function copies on the CPU.
BATCH_METRIC, HOST_METRIC = "fastai.learner.AvgMetric", "fastai.AccumMetric"
