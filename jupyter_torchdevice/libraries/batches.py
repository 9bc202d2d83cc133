"""The names of the arguments and attributes that hold a batch size. A library's defaults are in its stub."""

KEYWORDS: tuple[str, ...]
KEYWORDS = ("batch_size", "bs", "val_bs", "per_device_train_batch_size", "per_device_eval_batch_size")
POSITIONS = {"torch.utils.data.DataLoader": 1}
# These cut batches by hand, where a loop goes over them.
SLICERS = {"builtins.range": 2, "<tensor>.split": 1, "torch.split": 1}
# The attributes in which live objects keep one.
FIELDS = (*KEYWORDS, "_train_batch_size")
# The function in which a trainer evaluates, and the batch size's names there.
EVALUATION = "evaluation_loop"
EVALUATION_KEYWORDS = ("per_device_eval_batch_size",)
# The prefix of torch.optim's functions that update all weights together.
STEPS_ALL_AT_ONCE = "_multi_tensor_"
SCHEDULES = "torch.optim.lr_scheduler."
